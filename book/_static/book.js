// Keeps numbers, equations and figures whole and readable at any width.

const WIDE_FIGURE = 700; // pixels; a figure of one panel is narrower

/** A browser would break 7.2e-02 at its minus sign. */
function keepNumbersWhole(article) {
  const walker = document.createTreeWalker(article, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts) {
    const parts = text.data.split(/(\d[\d.]*e-\d+)/);
    if (parts.length === 1 || text.parentElement.closest(".math, style, script")) continue;
    const whole = (textContent) =>
      Object.assign(document.createElement("span"), { className: "number", textContent });
    text.replaceWith(...parts.map((part, k) => (k % 2 ? whole(part) : part)));
  }
}

/** Shrink each displayed equation that is wider than its column. */
function fitEquation(block) {
  const equation = block.querySelector("mjx-container");
  if (!equation) return;
  block.style.fontSize = "";
  const share = block.clientWidth / equation.scrollWidth;
  if (share < 1) block.style.fontSize = `${97 * share}%`;
}

/** Fade the right edge of whatever can scroll further. */
function hintAtMore(box) {
  const update = () =>
    box.classList.toggle("has-more", box.scrollLeft + box.clientWidth < box.scrollWidth - 2);
  box.addEventListener("scroll", update);
  new ResizeObserver(update).observe(box);
}

function letFigureScroll(image) {
  image.classList.add("wide");
  if (image.closest(".pinnlib-explorer")) return;
  const box = Object.assign(document.createElement("div"), { className: "figure-scroll" });
  image.replaceWith(box);
  box.append(image);
}

addEventListener("load", async () => {
  const article = document.querySelector(".bd-article");
  if (!article) return;
  keepNumbersWhole(article);
  for (const image of article.querySelectorAll("img")) {
    if (image.naturalWidth > WIDE_FIGURE) letFigureScroll(image);
  }
  const scrolling = ".figure-scroll, .pinnlib-explorer, .pst-scrollable-table-container, pre";
  article.querySelectorAll(scrolling).forEach(hintAtMore);

  // On a phone the contents are a drawer, which would stay over the section that was chosen.
  for (const link of document.querySelectorAll(".bd-sidebar-secondary a")) {
    link.addEventListener("click", () => {
      link.closest("dialog")?.close();
      document.querySelectorAll(".sidebar-toggle:checked").forEach((box) => (box.checked = false));
    });
  }

  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  for (const block of article.querySelectorAll("div.math")) {
    fitEquation(block);
    // A folded solution has no width until it is opened.
    block.closest("details")?.addEventListener("toggle", () => fitEquation(block));
    addEventListener("resize", () => fitEquation(block));
  }
  document.body.dataset.fitted = "true";
});
