// A failed comparison: a map of the wrong elements under the grid of the stores, and why some of them are wrong.

function drawMismatch(canvas, { cells, steps, extents, grid }) {
  const [rows, cols] = extents;
  const context = canvas.getContext("2d");
  const x = (col) => (Math.min(col, cols) * canvas.width) / cols;
  const y = (row) => (Math.min(row, rows) * canvas.height) / rows;
  context.fillStyle = colour("ground");
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.fillStyle = colour("error");
  for (const [i, line] of cells.entries()) {
    for (const run of line.matchAll(/1+/g)) {
      const [left, top] = [x(run.index * steps[1]), y(i * steps[0])];
      const [right, bottom] = [x((run.index + run[0].length) * steps[1]), y((i + 1) * steps[0])];
      // A single wrong column must not vanish.
      const [width, height] = [Math.max(right - left, 3), Math.max(bottom - top, 3)];
      context.fillRect(Math.min(left, canvas.width - width), Math.min(top, canvas.height - height), width, height);
    }
  }
  context.fillStyle = colour("quiet");
  for (const row of grid[0]) context.fillRect(0, Math.round(y(row)), canvas.width, 1);
  for (const col of grid[1]) context.fillRect(Math.round(x(col)), 0, 1, canvas.height);
}

function mismatchCard(mismatch) {
  const canvas = element("canvas");
  [canvas.width, canvas.height] = [640, 360];
  drawMismatch(canvas, mismatch);
  const chain = element("pre.chain");
  const markers = mismatch.samples.map((sample, i) => {
    const marker = element("button.sample", String(i + 1));
    marker.title = `[${sample.index.join(", ")}]`;
    marker.style.top = `${(100 * (sample.at[0] + 0.5)) / mismatch.extents[0]}%`;
    marker.style.left = `${(100 * (sample.at[1] + 0.5)) / mismatch.extents[1]}%`;
    return clickable(marker, () => choose(i));
  });
  // Markers of neighbouring elements cover each other, so each sample has a button below the map too.
  const buttons = mismatch.samples.map((sample, i) =>
    clickable(element("button", `${i + 1}: [${sample.index.join(", ")}]`), () => choose(i)));
  function choose(chosen) {
    for (const all of [markers, buttons]) all.forEach((each, i) => each.setAttribute("aria-current", i === chosen));
    chain.textContent = mismatch.samples[chosen].chain;
  }
  choose(0);
  const rows = mismatch.shape.length > 2 ? " All axes but the last make the rows." : "";
  return element("div.mismatch",
    element("div",
      element("p", element("b", withCode(mismatch.headline))),
      element("div.wrong-map", canvas, markers),
      element("p.samples", buttons),
      element("p.quiet", `Shape [${mismatch.shape.join(", ")}].${rows} Red is wrong, and lines part the stores.`),
      element("pre", mismatch.text.join("\n"))),
    chain);
}

function showMismatches(mismatches) {
  byId("mismatch-panel").hidden = !mismatches.length;
  document.body.classList.toggle("has-mismatches", mismatches.length > 0);
  byId("mismatches").replaceChildren(...mismatches.map(mismatchCard));
}
