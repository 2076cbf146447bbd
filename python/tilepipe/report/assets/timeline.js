// The zoomable timeline. It draws only the tracks in view, and its work on each is bounded by its pixels.

const [WORK, WAIT, SIGNAL] = [0, 1, 2];
const [AXIS, LABELS, MARGIN] = [22, 116, 8];
const [MIN_ROW, MAX_ROW, MIN_BOX] = [18, 30, 4];

// The first index below `count` for which `isPast` holds.
function firstIndex(count, isPast, low = 0) {
  while (low < count) {
    const middle = (low + count) >> 1;
    if (isPast(middle)) count = middle;
    else low = middle + 1;
  }
  return low;
}

// Events of one track that do not overlap, in order of time.
class Lane {
  events = [];
  // Running total of the events' lengths, for shading a pixel that holds many events.
  totals = [0];

  add(event) {
    this.events.push(event);
    this.totals.push(this.totals.at(-1) + event.end - event.start);
  }
  firstEndingAfter(time, from = 0) {
    return firstIndex(this.events.length, (i) => this.events[i].end > time, from);
  }
}

class TimelineView {
  constructor(container, onSelect) {
    this.container = container;
    [this.canvas, this.spacer] = container.children;
    this.context = this.canvas.getContext("2d");
    this.strip = Object.assign(element("canvas"), { height: 1 });
    this.onSelect = onSelect;
    this.tracks = [];
    this.events = [];
    this.listen();
    new ResizeObserver(() => this.resize()).observe(container);
  }

  show(launch) {
    this.launch = launch;
    this.events = launch.events.map((row) => ({
      kind: row[0], track: row[1], site: launch.sites[row[2]], start: row[3], end: row[3] + row[4], source: row[5],
      critical: row[6], block: row[7], loops: row.slice(8),
    }));
    this.allTracks = launch.tracks.map(([core, pipe]) => (
      { core, pipe, colour: colour(pipe), lanes: [new Lane(), new Lane()], bright: null }));
    for (const event of this.events) {
      event.track = this.allTracks[event.track];
      event.source = this.events[event.source];
      if (event.kind !== SIGNAL && (event.kind === WORK || event.end > event.start)) event.track.lanes[event.kind].add(event);
    }
    this.tracks = this.allTracks.filter((track) => track.lanes.some((lane) => lane.events.length));
    this.tracks.forEach((track, row) => (track.row = row));
    const last = this.events.reduce((end, event) => Math.max(end, event.end), 0);
    const first = Math.round(launch.start_us * 1000);
    this.extent = [first, Math.max(last, first + 10)];
    this.marks = [];
    this.selected = null;
    this.container.scrollTop = 0;
    this.view = this.extent;
    this.resize();
  }

  // Dims all events but those that pass `test`. Null dims none. Returns those that pass.
  highlight(test) {
    const chosen = test ? this.events.filter((event) => event.kind !== SIGNAL && test(event)) : [];
    for (const track of this.allTracks) track.bright = test && [new Lane(), new Lane()];
    for (const event of chosen) event.track.bright[event.kind].add(event);
    this.redraw();
    return chosen;
  }

  // Frames each of `marks`, which are {event, label}, and brings them into view.
  mark(marks) {
    this.marks = marks;
    if (marks.length) {
      const start = Math.min(...marks.map(({ event }) => event.start));
      const end = Math.max(...marks.map(({ event }) => event.end));
      this.setView(start - (end - start), 3 * (end - start));
      this.reveal(marks[0].event);
    }
    this.redraw();
  }

  reveal({ track, start, end }) {
    const [from, to] = this.view;
    if (end < from || start > to) this.setView(start - (to - from) / 4, to - from);
    const y = this.rowTop(track);
    if (y < AXIS || y + this.rowHeight > this.height) this.container.scrollTop += y - this.height / 2;
  }

  setView(start, length) {
    const [first, last] = this.extent;
    length = Math.min(Math.max(length, 10), last - first);
    start = Math.min(Math.max(start, first), last - length);
    this.view = [start, start + length];
    this.redraw();
  }

  zoom(factor, around = (this.view[0] + this.view[1]) / 2) {
    const [start, end] = this.view;
    factor = Math.max(factor, 10 / (end - start));
    this.setView(around - (around - start) * factor, (end - start) * factor);
  }

  pan(pixels) {
    this.setView(this.view[0] + pixels * this.scale, this.view[1] - this.view[0]);
  }

  // Nanoseconds in a pixel.
  get scale() { return (this.view[1] - this.view[0]) / Math.max(this.width - LABELS - MARGIN, 1); }
  xOf(time) { return LABELS + (time - this.view[0]) / this.scale; }
  timeAt(x) { return this.view[0] + (x - LABELS) * this.scale; }
  rowTop(track) { return AXIS + track.row * this.rowHeight - this.container.scrollTop; }

  eventAt(x, y) {
    const track = this.tracks[Math.floor((y - AXIS + this.container.scrollTop) / this.rowHeight)];
    if (!track || x < LABELS || y < AXIS) return null;
    for (const slack of [0, 2]) {
      for (const lane of track.lanes) {
        const event = lane.events[lane.firstEndingAfter(this.timeAt(x - slack))];
        if (event && event.start <= this.timeAt(x + slack)) return event;
      }
    }
    return null;
  }

  listen() {
    const { canvas, container } = this;
    const tooltip = byId("tooltip");
    let drag = null;
    container.addEventListener("scroll", () => this.redraw());
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(event.deltaY / 200), this.timeAt(event.offsetX));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
      else return;
      event.preventDefault();
    }, { passive: false });
    canvas.addEventListener("dblclick", (event) => this.zoom(0.25, this.timeAt(event.offsetX)));
    canvas.addEventListener("pointerdown", (event) => {
      drag = { x: event.clientX, travel: 0 };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (drag) {
        this.pan(drag.x - event.clientX);
        drag = { x: event.clientX, travel: drag.travel + Math.abs(drag.x - event.clientX) };
      }
      const under = !drag && this.eventAt(event.offsetX, event.offsetY);
      tooltip.hidden = !under;
      if (!under) return;
      tooltip.textContent = describeEvent(under).join("\n");
      tooltip.style.left = `${event.clientX + 12}px`;
      tooltip.style.top = `${event.clientY + 14}px`;
    });
    canvas.addEventListener("pointerup", (event) => {
      if (drag && drag.travel < 4) this.onSelect(this.eventAt(event.offsetX, event.offsetY));
      drag = null;
    });
    canvas.addEventListener("pointercancel", () => (drag = null));
    canvas.addEventListener("pointerleave", () => (tooltip.hidden = true));
    const keys = {
      "+": () => this.zoom(0.5), "=": () => this.zoom(0.5), "-": () => this.zoom(2), 0: () => this.fit(),
      ArrowLeft: () => this.pan(-80), ArrowRight: () => this.pan(80), Escape: () => this.onSelect(null),
    };
    container.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || keys[event.key]?.());
  }

  fit() { this.setView(0, Infinity); }

  resize() {
    [this.width, this.height] = [this.container.clientWidth, this.container.clientHeight];
    const share = Math.floor((this.height - AXIS) / Math.max(this.tracks.length, 1));
    this.rowHeight = Math.min(Math.max(share, MIN_ROW), MAX_ROW);
    this.strip.width = Math.max(this.width, 1);
    this.cover = new Float32Array(this.strip.width);
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = this.height * devicePixelRatio;
    this.canvas.style.width = `${this.width}px`;
    this.canvas.style.height = `${this.height}px`;
    this.spacer.style.height = `${Math.max(AXIS + this.tracks.length * this.rowHeight - this.height, 0)}px`;
    this.draw();
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
    });
  }

  draw() {
    if (!this.launch) return;
    const { context } = this;
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, this.width, this.height);
    context.font = `11px ${getComputedStyle(document.body).fontFamily}`;
    context.textBaseline = "middle";
    const firstRow = Math.floor(this.container.scrollTop / this.rowHeight);
    const inView = this.tracks.slice(firstRow, firstRow + Math.ceil(this.height / this.rowHeight));
    this.boxesDrawn = 0;
    for (const track of inView) {
      for (const kind of [WAIT, WORK]) {
        this.drawLane(track, kind, track.lanes[kind], track.bright ? 0.2 : 1);
        if (track.bright) this.drawLane(track, kind, track.bright[kind], 1);
      }
    }
    if (this.selected) {
      this.drawFrame(this.selected, colour("ink"));
      if (this.selected.source) this.drawArrow(this.selected.source, this.selected);
    }
    for (const { event, label } of this.marks) this.drawFrame(event, colour("error"), label);
    this.drawLabels(inView);
    this.drawAxis();
  }

  // Events that are too narrow for a box of their own shade the pixels that they cover.
  drawLane(track, kind, lane, strength) {
    const { context, scale } = this;
    const { events, totals } = lane;
    const height = kind === WORK ? this.rowHeight - 4 : 3;
    const top = this.rowTop(track) + (this.rowHeight - height) / 2;
    const fill = kind === WORK ? track.colour : track.bright && strength === 1 ? "#5b6472" : "#ccd2dc";
    const cover = this.cover.fill(0);
    context.fillStyle = fill;
    context.globalAlpha = strength;
    for (let i = lane.firstEndingAfter(this.view[0] - 1); i < events.length && events[i].start <= this.view[1];) {
      const event = events[i];
      const left = Math.max(this.xOf(event.start), LABELS);
      const right = Math.min(this.xOf(event.end), this.width);
      const width = right - left;
      const pixel = Math.floor(left);
      let next = i + 1;
      if (width >= MIN_BOX) {
        context.fillRect(left, top, width - 1, height);
        this.boxesDrawn++;
      } else if (right > pixel + 1) {
        for (let x = pixel; x < right; x++) cover[x] += Math.min(right, x + 1) - Math.max(left, x);
      } else {
        next = lane.firstEndingAfter(this.timeAt(pixel + 1), next);
        cover[pixel] += Math.max((totals[next] - totals[i]) / scale, 0.01);
      }
      if (kind === WORK && width > 20 && context.measureText(event.site.name).width < width - 5) {
        context.fillStyle = "white";
        context.fillText(event.site.name, left + 2, top + height / 2);
        context.fillStyle = fill;
      }
      i = next;
    }
    this.drawCover(fill, top, height);
    context.globalAlpha = 1;
  }

  drawCover(fill, top, height) {
    const { cover, strip } = this;
    if (!cover.some(Boolean)) return;
    const [red, green, blue] = [1, 3, 5].map((at) => parseInt(fill.slice(at, at + 2), 16));
    const image = new ImageData(cover.length, 1);
    for (let x = 0, { data } = image; x < cover.length; x++) {
      data[4 * x] = red;
      data[4 * x + 1] = green;
      data[4 * x + 2] = blue;
      // Even the shortest event stays visible.
      data[4 * x + 3] = cover[x] && 255 * (0.2 + 0.8 * cover[x]);
    }
    strip.getContext("2d").putImageData(image, 0, 0);
    this.context.imageSmoothingEnabled = false;
    this.context.drawImage(strip, 0, top, cover.length, height);
    this.boxesDrawn++;
  }

  drawFrame(event, stroke, label) {
    const { context } = this;
    const [left, top] = [Math.max(this.xOf(event.start), 0), this.rowTop(event.track)];
    const right = Math.min(this.xOf(event.end), this.width + 2);
    if (right < LABELS) return;
    context.strokeStyle = context.fillStyle = stroke;
    context.lineWidth = 2;
    context.strokeRect(left, top + 1, Math.max(right - left, 2), this.rowHeight - 2);
    if (!label) return;
    const width = context.measureText(label).width + 8;
    const fitsInside = right - Math.max(left, LABELS) >= width;
    const x = fitsInside ? right - width : right + width < this.width ? right : left - width;
    context.fillRect(x, top, width, this.rowHeight);
    context.fillStyle = "white";
    context.fillText(label, x + 4, top + this.rowHeight / 2);
  }

  drawArrow(from, to) {
    if (from.track.row === undefined) return;
    const { context } = this;
    const x = this.xOf(to.kind === WAIT ? to.end : to.start);
    const [y, fromY] = [to, from].map((event) => this.rowTop(event.track) + this.rowHeight / 2);
    const back = fromY < y ? -6 : 6;
    context.lineWidth = 1.5;
    context.beginPath();
    context.moveTo(Math.min(this.xOf(from.end), x), fromY);
    context.lineTo(x, y);
    context.moveTo(x - 4, y + back);
    context.lineTo(x, y);
    context.lineTo(x + 4, y + back);
    context.stroke();
  }

  drawLabels(tracks) {
    const { context } = this;
    const [ink, quiet, rule] = ["ink", "quiet", "rule"].map(colour);
    context.clearRect(0, 0, LABELS, this.height);
    for (const track of tracks) {
      const top = this.rowTop(track);
      if (this.tracks[track.row - 1]?.core !== track.core) {
        context.fillStyle = rule;
        context.fillRect(0, top, this.width, 1);
        context.fillStyle = ink;
        context.fillText(track.core, 10, top + this.rowHeight / 2);
      }
      context.fillStyle = quiet;
      context.fillText(track.pipe, LABELS - 6 - context.measureText(track.pipe).width, top + this.rowHeight / 2);
    }
  }

  drawAxis() {
    const { context } = this;
    const power = 10 ** Math.floor(Math.log10(80 * this.scale));
    const step = Math.max(1, power * [1, 2, 5, 10].find((factor) => factor * power >= 80 * this.scale));
    const digits = Math.max(0, 3 - Math.floor(Math.log10(step)));
    context.clearRect(0, 0, this.width, AXIS);
    context.fillStyle = colour("quiet");
    for (let time = Math.ceil(this.view[0] / step) * step; time <= this.view[1]; time += step) {
      context.fillRect(Math.round(this.xOf(time)), AXIS - 15, 1, 15);
      context.fillText(`${(time / 1000).toFixed(digits)} µs`, this.xOf(time) + 4, AXIS / 2 + 1);
    }
  }
}

const loopsText = (event) => event.loops.map((value, i) => `, ${event.site.loops[i]} = ${value}`).join("");

// The work that a wait was waiting for, found by following signals back. The last signal if no work is found.
function culpritOf(event) {
  const { source } = event;
  return source && source.kind !== WORK && source.source ? culpritOf(source) : source;
}

function describeEvent(event) {
  const name = ({ site, track }) => `${site.name} on ${track.pipe} at ${placeText(site.at)}`;
  const culprit = culpritOf(event);
  return [
    `${name(event)}: ${event.kind === WAIT ? "waits " : ""}${timeText((event.end - event.start) / 1000)}`,
    ...(culprit ? [`after ${name(culprit)}`] : []),
    `block ${event.block}${loopsText(event)}${event.critical ? ", on the critical path" : ""}`,
  ];
}
