// The map of one on-chip memory: a bar with its tiles, and a table of them.

const hex = (number) => `0x${number.toString(16).toUpperCase().padStart(5, "0")}`;
const kibibytes = (bytes) => `${+(bytes / 1024).toFixed(2)} KiB`;
const NAMED_OVERLAPS = 4;

function memoryMap({ name, size, tiles }, onSelect) {
  tiles = [...tiles].sort((a, b) => a.begin - b.begin);
  const map = element("div.map");
  const table = element("table", element("tr", ["tile", "bytes", "mutex ids", "overlaps"].map((head) => element("th", head))));
  // Tiles that overlap go on separate levels. This holds where each level's last tile ends.
  const levels = [];
  let used = 0;
  for (const tile of tiles) {
    used += Math.max(0, tile.end - Math.max(tile.begin, ...levels));
    const free = levels.findIndex((end) => end <= tile.begin);
    const level = free < 0 ? levels.length : free;
    levels[level] = tile.end;

    const others = tiles.filter((other) => other !== tile && other.begin < tile.end && tile.begin < other.end);
    const more = others.length > NAMED_OVERLAPS ? ` and ${others.length - NAMED_OVERLAPS} more` : "";
    const overlaps = others.slice(0, NAMED_OVERLAPS).map((other) => other.name).join(", ") + more;
    const range = `${hex(tile.begin)}..${hex(tile.end)}`;
    const box = element(others.length ? "div.overlaps" : "div", tile.name);
    box.style.left = `${(100 * tile.begin) / size}%`;
    box.style.width = `${(100 * (tile.end - tile.begin)) / size}%`;
    box.style.top = `${20 * level}px`;
    const row = element("tr", element("td", element("code", tile.name)), element("td", element("code", range)),
      element("td", tile.mutexes.map((ids) => ids.join(", ")).join(" / ")), element("td.overlaps", overlaps));
    box.title = row.title = `${tile.name}: ${tile.type}, ${kibibytes(tile.end - tile.begin)} at ${range}`;
    box.addEventListener("click", () => onSelect(tile.at));
    map.append(box);
    table.append(clickable(row, () => onSelect(tile.at)));
  }
  map.style.height = `${20 * levels.length}px`;
  const heading = element("p", element("b", name), element("span.quiet", ` ${kibibytes(used)} of ${kibibytes(size)}`));
  return element("div.memory", heading, map, table);
}
