// Fills the panels, and links the timeline, the source and the findings to each other.

const HINT = "Ctrl + wheel zooms, dragging pans. Click an event or a source line. Thin grey lines are waits.";

const timeline = new TimelineView(byId("tracks"), selectEvent);
const source = new SourceView(byId("source"), byId("files"), selectLine);

function say(text) {
  byId("selection").textContent = byId("selection").title = text;
}

function clearSelection() {
  source.choose([]);
  say(HINT);
  if (!timeline.launch) return;
  timeline.selected = null;
  timeline.mark([]);
  timeline.highlight(byId("critical").checked ? (event) => event.critical : null);
}

function selectEvent(event) {
  clearSelection();
  if (!event) return;
  timeline.selected = event;
  source.choose([event.site.at]);
  say(describeEvent(event).join("; "));
}

function selectLine(line) {
  clearSelection();
  source.choose([[line]]);
  const events = timeline.highlight((event) => passesThrough(event.site.at, line));
  if (events.length) timeline.reveal(events[0]);
  const total = (kind) => {
    const some = events.filter((event) => event.kind === kind && (kind === WORK || event.end > event.start));
    return `${some.length} times for ${timeText(some.reduce((sum, event) => sum + event.end - event.start, 0) / 1000)}`;
  };
  say(`${placeText([line])} works ${total(WORK)} and waits ${total(WAIT)}, on all cores shown`);
}

// An event's pipe, block, core and loop variables, in the words that the checker uses in a finding.
function detailOf(event) {
  const [kind, number] = event.track.core.split(" ");
  const isMixed = timeline.allTracks[0].core.startsWith("cube");
  const core = kind === "cube" ? "cube core" : `vector core ${isMixed ? number % 2 : 0}`;
  return `${event.track.pipe} pipe, block ${event.block}, ${core}${loopsText(event)},`;
}

// The event that one location of a finding refers to, if the page holds that event.
function findEvent({ at, detail }) {
  const matches = timeline.events.filter((event) =>
    event.kind !== SIGNAL && passesThrough(at, event.site.at[0]) && `${detail},`.startsWith(detailOf(event)));
  const exact = matches.filter((event) => String(event.site.at) === String(at));
  const best = exact.length ? exact : matches;
  return best.find((event) => event.kind === WORK) ?? best[0];
}

function selectFinding({ code, locations }) {
  clearSelection();
  source.choose(locations.map(({ at }) => at));
  if (!timeline.launch) return;
  const marks = locations.map((side) => ({ event: findEvent(side), label: side.role || code })).filter(({ event }) => event);
  const isNamed = (event) => locations.some(({ at }) => passesThrough(at.slice(0, 1), event.site.at[0]));
  if (marks.length) timeline.mark(marks);
  else if (!timeline.highlight(isNamed).length) timeline.highlight(null);
  const sides = marks.map(({ event, label }) => `${label} at ${timeText(event.start / 1000)} on ${event.track.core} ${event.track.pipe}`);
  if (sides.length) say(`${code}: ${sides.join("; ")}`);
}

function findingCard(finding) {
  const { severity, code, message, help, locations, notes, count } = finding;
  const side = ({ role, at, detail }) =>
    clickable(element("p.side", element("span", role), " ", placeText(at), " ", element("span.quiet", detail)), () => {
      selectFinding(finding);
      source.choose([at]);
    });
  const card = element(`div.finding.${severity}`,
    element("p", element("b", `${severity}[${code}] `), withCode(message), count > 1 && ` (${count - 1} more like it)`),
    locations.map(side),
    [...notes, help].filter(Boolean).map((text) => element("p.quiet", withCode(text))));
  return clickable(card, () => selectFinding(finding));
}

function showFindings(findings) {
  const grades = ["error", "warning", "note"];
  findings.sort((a, b) => grades.indexOf(a.severity) - grades.indexOf(b.severity));
  byId("findings").replaceChildren(...(findings.length ? findings.map(findingCard) : [element("p.quiet", "None.")]));
  source.show(timeline.events, findings, timeline.launch?.lines ?? []);
  clearSelection();
  if (findings[0]?.severity === "error") selectFinding(findings[0]);
}

function showLeftOut(sentences) {
  byId("left-out").replaceChildren(...sentences.map((text) => element("li", element("b", "Left out: "), text)));
}

function showLaunch(launch) {
  for (const [i, button] of [...byId("launches").children].entries()) {
    button.setAttribute("aria-current", report.launches[i] === launch);
  }
  byId("headline").replaceChildren(element("b", launch.kernel), ": predicted ", element("b", timeText(launch.duration_us)),
    ` on ${launch.blocks} block${launch.blocks === 1 ? "" : "s"} of ${launch.chip}`);
  byId("range").textContent = `It is ${launch.range}.`;
  byId("bound").textContent = `Bound by ${launch.bound}. The chip's limits, and this time over each: ${launch.limits}.`;
  byId("path").textContent = `Critical path: ${launch.path}.`;
  showLeftOut([...launch.left_out, ...report.left_out]);
  byId("loads").replaceChildren(...launch.loads.map(([name, mean]) => element("div.load",
    element("span", name), bar(mean, colour(name.split(" ")[1])), element("span.number", `${Math.round(100 * mean)}%`))));
  byId("stalls").replaceChildren(...launch.stalls.map(({ us, text, at }) => clickable(
    element("div.stall", element("b.number", timeText(us)), element("span", `${placeText(at)}: `, withCode(text))),
    () => selectLine(at[0]))));
  byId("memories").replaceChildren(...launch.memories.map((memory) => memoryMap(memory, (at) => source.choose([at]))));
  timeline.show(launch);
  showFindings([...launch.findings, ...report.findings]);
}

function start() {
  document.title = `Tilepipe: ${report.title}`;
  byId("title").textContent = report.title;
  showMismatches(report.mismatches);
  if (!report.launches.length) {
    byId("headline").textContent = "No kernel was launched.";
    showFindings(report.findings);
    return;
  }
  const longest = Math.max(...report.launches.map((launch) => launch.duration_us));
  const hasError = (launch) => launch.findings.some(({ severity }) => severity === "error");
  for (const launch of report.launches) {
    const button = element("button", element(hasError(launch) ? "span.failed" : "span", `${launch.number}. ${launch.kernel}`),
      bar(launch.duration_us / longest), element("span.number", timeText(launch.duration_us)));
    byId("launches").append(clickable(button, () => showLaunch(launch)));
  }
  byId("critical").addEventListener("change", clearSelection);
  byId("zoom-in").addEventListener("click", () => timeline.zoom(0.5));
  byId("zoom-out").addEventListener("click", () => timeline.zoom(2));
  byId("zoom-fit").addEventListener("click", () => timeline.fit());
  showLaunch(report.launches.find(hasError) ?? report.launches[0]);
}

start();
