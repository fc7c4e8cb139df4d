// A click on a heading sorts its table. Missing values go last either way.
"use strict";
(() => {
  const collator = new Intl.Collator("en", { numeric: true });

  function sortKey(cell) {
    const text = cell.textContent;
    if (text === "n/a" || text === "") return null;
    if (!cell.classList.contains("n")) return text;
    const value = parseFloat(text.replace(/^[<>\s]+|,(?=\d{3})/g, "").replace("\u2212", "-"));
    return text.startsWith("<") ? value / 2 : value;
  }

  function sortBy(heading) {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const keyed = Array.from(body.rows, (row) => [sortKey(row.cells[heading.cellIndex]), row]);
    keyed.sort(([a], [b]) => {
      if (a === null || b === null) return (a === null) - (b === null);
      return sign * (typeof a === "string" ? collator.compare(a, b) : a - b);
    });
    for (const [, row] of keyed) body.append(row);
  }

  for (const heading of document.querySelectorAll("th")) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    button.addEventListener("click", () => sortBy(heading));
    heading.append(button);
  }
})();
