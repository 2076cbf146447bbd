// What the panels share. Text enters the page only as text nodes, so nothing of the user's is ever read as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);

// element("p.quiet", "text", child). Children that are false or empty are left out.
function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

function clickable(node, action) {
  node.classList.add("link");
  node.addEventListener("click", (event) => {
    event.stopPropagation();
    action();
  });
  return node;
}

// Messages quote names in backticks.
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? element("code", part) : part));

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function bar(share, fill) {
  const filled = element("span");
  filled.style.width = `${100 * share}%`;
  if (fill) filled.style.background = fill;
  return element("span.bar", filled);
}

function timeText(us) {
  if (us < 1) return `${Math.round(us * 1000)} ns`;
  return `${us < 1000 ? us.toFixed(2) : Math.round(us).toLocaleString("en")} µs`;
}

// A place is a list of [source, line]: the line itself, then the calls that it was inlined into.
const placeText = ([[source, line]]) => `${report.sources[source].name}:${line}`;
const passesThrough = (place, [source, line]) => place.some((each) => each[0] === source && each[1] === line);
