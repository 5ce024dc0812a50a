// Keeps all of a wide table or figure within reach, on a narrow screen and by keyboard.

// A cue above whatever is cut off, and no focus under the columns that stay in place.
function wireScroller(scroller) {
  const step = (way, text) => {
    const button = element("button", { type: "button", className: "button", tabIndex: -1 }, text);
    const room = () => scroller.clientWidth - kept().reduce((a, b) => a + b);
    button.addEventListener("click", () => scroller.scrollBy({ left: way * 0.8 * room() }));
    return button;
  };
  const [less, more] = [step(-1, "←"), step(1, "→")];
  const cue = element("p", { className: "sideways", ariaHidden: "true" }, "More to the side", less, more);
  const heads = [...scroller.querySelectorAll(".board thead th")];
  const widthOf = (cells) => cells.reduce((sum, cell) => sum + cell.offsetWidth, 0);
  const kept = () =>
    [".name", ".count"].map((end) => widthOf(heads.filter((own) => own.matches(end) && getComputedStyle(own).position === "sticky")));

  function showEnds() {
    less.disabled = scroller.scrollLeft < 1;
    more.disabled = scroller.scrollLeft + scroller.clientWidth > scroller.scrollWidth - 2;
    scroller.classList.toggle("more", !more.disabled);
    cue.hidden = less.disabled && more.disabled;
  }

  function fit() {
    for (const head of heads.filter((own) => own.matches(".count"))) {
      const right = `${widthOf(heads.slice(head.cellIndex + 1))}px`;
      for (const row of head.closest("table").rows) row.cells[head.cellIndex].style.setProperty("--right", right);
    }
    showEnds();
  }

  scroller.before(cue);
  scroller.addEventListener("scroll", showEnds);
  scroller.addEventListener("focusin", ({ target }) => {
    if (target === scroller || !target.matches(":focus-visible")) return;
    const cell = target.closest("th, td");
    if (cell && getComputedStyle(cell).position === "sticky") return;
    const [box, own, [left, right]] = [scroller.getBoundingClientRect(), target.getBoundingClientRect(), kept()];
    scroller.scrollLeft += Math.max(own.right + 12 - (box.right - right), 0) + Math.min(own.left - 12 - (box.left + left), 0);
  });
  fit();
  addEventListener("resize", fit);
}

// The mark that an arrow key leads to, by where the marks lie. Left and Right pass through all.
function neighbour(marks, from, key) {
  const places = marks.map((mark) => {
    const { x, y, width, height } = mark.getBBox();
    return { mark, x: x + width / 2, y: Math.round(10 * (y + height / 2)) };
  });
  const own = places[marks.indexOf(from)];
  const way = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[key];
  if (key === "ArrowUp" || key === "ArrowDown") {
    const beyond = places.filter(({ y }) => way * (y - own.y) > 0);
    beyond.sort((a, b) => way * (a.y - b.y) || Math.abs(a.x - own.x) - Math.abs(b.x - own.x));
    return (beyond[0] ?? own).mark;
  }
  const inRows = 2 * new Set(places.map(({ y }) => y)).size <= places.length;
  places.sort((a, b) => (inRows && a.y - b.y) || a.x - b.x);
  return places.at((places.indexOf(own) + way) % places.length).mark;
}

// A figure is one stop for Tab, and the arrow keys move among its marks.
function wireKeys(svg, marks) {
  const rings = [0, 1].map(() => document.createElementNS(svg.namespaceURI, "rect"));
  marks.forEach((mark, place) => {
    mark.setAttribute("tabindex", place ? -1 : 0);
    mark.addEventListener("focus", () => {
      for (const own of marks) own.setAttribute("tabindex", own === mark ? 0 : -1);
      if (!mark.matches(":focus-visible")) return;
      const { x, y, width, height } = mark.getBBox();
      const around = { class: "ring", x: x - 1.5, y: y - 1.5, width: width + 3, height: height + 3, rx: 2 };
      for (const ring of rings) for (const pair of Object.entries(around)) ring.setAttribute(...pair);
      svg.append(...rings);
    });
    mark.addEventListener("blur", () => rings.forEach((ring) => ring.remove()));
    mark.addEventListener("keydown", (event) => {
      // Alt with an arrow is the browser's Back or Forward.
      if (event.altKey || event.metaKey) return;
      if (event.key.startsWith("Arrow")) neighbour(marks, mark, event.key).focus({ focusVisible: true });
      else if (event.key === "Enter" || event.key === " ") mark.dispatchEvent(new Event("click"));
      else return;
      event.preventDefault();
    });
  });
}
