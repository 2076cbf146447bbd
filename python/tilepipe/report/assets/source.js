// The source beside the timeline. Lines that ran have the colour of their pipe, and the time that they work on a core.

class SourceView {
  constructor(container, chooser, onSelect) {
    Object.assign(this, { container, chooser, onSelect, current: -1, pipes: new Map(), roles: new Map(), times: new Map() });
    for (const { name } of report.sources) chooser.append(element("option", name));
    chooser.addEventListener("change", () => this.open(chooser.selectedIndex));
    container.addEventListener("click", ({ target }) => {
      const line = target.closest(".line.link");
      if (line) onSelect([this.current, Number(line.dataset.line)]);
    });
  }

  show(events, findings, lines) {
    this.times = new Map(lines.map(([at, ...times]) => [String(at), times]));
    this.pipes.clear();
    this.roles.clear();
    const seen = new Set();
    for (const { site, kind, track } of events) {
      if (kind === SIGNAL || seen.has(site)) continue;
      seen.add(site);
      for (const key of site.at.map(String)) {
        if (kind === WORK || !this.pipes.has(key)) this.pipes.set(key, kind === WORK ? track.colour : colour("rule"));
      }
    }
    for (const { severity, code, locations } of findings) {
      for (const { at, role } of severity === "error" ? locations : []) {
        const key = String(at[0]);
        this.roles.set(key, (this.roles.get(key) ?? new Set()).add(role ? `${code}: ${role}` : code));
      }
    }
    this.current = -1;
    const [first] = seen;
    if (first) this.scrollTo(first.at[0], 0.4);
    else if (report.sources.length) this.open(0);
  }

  open(source) {
    if (source === this.current) return;
    this.current = this.chooser.selectedIndex = source;
    const { lines } = report.sources[source];
    const all = element("div", !lines.length && element("p.quiet", " The text of this file could not be read."));
    this.lines = lines.map((text, i) => {
      const key = String([source, i + 1]);
      const roles = [...(this.roles.get(key) ?? [])];
      const line = element(roles.length ? "div.line.racy" : "div.line", text, roles.map((role) => element("span.role", role)));
      line.dataset.line = i + 1;
      if (this.times.has(key)) {
        const [busy, stalled, critical] = this.times.get(key);
        if (busy > 0) line.dataset.time = timeText(busy);
        line.title = `Per core it works for ${timeText(busy)} and waits for ${timeText(stalled)}. It has ${timeText(critical)} of the critical path.`;
      }
      if (this.pipes.has(key)) {
        line.classList.add("link");
        line.style.borderColor = this.pipes.get(key);
      }
      return all.appendChild(line);
    });
    this.container.replaceChildren(all);
  }

  scrollTo([source, number], height) {
    this.open(source);
    const line = this.lines[number - 1];
    if (line) this.container.scrollTop = line.offsetTop - height * this.container.clientHeight;
  }

  // Marks the places, and brings the first into view.
  choose(places) {
    for (const line of this.container.querySelectorAll(".chosen, .caller")) line.classList.remove("chosen", "caller");
    if (!places.length) return;
    const [source, number] = places[0][0];
    this.open(source);
    const offset = this.lines[number - 1]?.offsetTop - this.container.scrollTop;
    if (offset < 0 || offset > this.container.clientHeight - 30) this.scrollTo([source, number], 0.5);
    for (const place of places) {
      place.forEach(([file, line], depth) => {
        if (file === source) this.lines[line - 1]?.classList.add(depth ? "caller" : "chosen");
      });
    }
  }
}
