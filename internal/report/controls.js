// This part lets the reader move the view. Text reaches the page only through
// textContent and the canvas, so a name can never become markup.

const MIN_SPAN = 20;
const chart = element("chart"), tooltip = element("tooltip"), selection = element("selection");

function show(from, to) {
  const span = Math.min(Math.max(to - from, MIN_SPAN), runLength);
  view.from = Math.min(Math.max((from + to - span) / 2, 0), runLength - span);
  view.to = view.from + span;
  tooltip.hidden = true;
  redraw();
}

function zoom(factor, around = (view.from + view.to) / 2) {
  show(around - (around - view.from) * factor, around + (view.to - around) * factor);
}

function pan(share) {
  const shift = (view.to - view.from) * share;
  show(view.from + shift, view.to + shift);
}

function search(text) {
  element("search").value = text;
  view.rows = findRows(text);
  const all = counted(rows.name.length, "name");
  element("status").textContent = text.trim() === "" ? all : `${view.rows.length.toLocaleString("en")} of ${all}`;
  scroller.scrollTop = 0;
  redraw();
}

function choose(mark) {
  const count = marks.row.length;
  view.mark = mark = (mark + count) % count;
  element("chosen").textContent = `${(mark + 1).toLocaleString("en")} of ${count.toLocaleString("en")}, ${marks.what[mark]}`;
  element("chosen").hidden = false;

  const row = marks.row[mark], from = marks.from[mark], to = from + marks.length[mark];
  if (!view.rows.includes(row)) search("");
  layOut();
  scroller.scrollTop = (view.rows.indexOf(row) * ROW - scroller.clientHeight / 3) / scrollRatio();
  // The view goes back to the grant of the earliest hold that is involved.
  const [first, end] = holdsBetween(row, from, to);
  const start = first < end ? Math.min(from, holds.granted[first]) : from;
  show(start - (to - start) / 4, to + (to - start) / 4);
  element("timeline").scrollIntoView({ block: "nearest" });
}

// The next two functions describe what lies between two times, at a height of a canvas.
function describeFaults(y, from, to) {
  const row = faultRows[Math.floor((y - AXIS) / ROW)];
  if (!row) return [];
  return [row.label, ...row.faults.filter((fault) => fault.from <= to && fault.to >= from)
    .map((fault) => `${fault.what}\nat ${moment(fault.from)}, for ${duration(fault.to - fault.from)}`)];
}

function describeNames(y, from, to) {
  const row = view.rows[Math.floor((y + scrolled()) / ROW)];
  if (row === undefined) return [];
  const parts = [`${rows.name[row]}\n${counted(rows.holds[row] - firstHold(row), "hold")}`];
  if (to < from) return parts;

  const mark = marksOf(row).find((mark) => marks.from[mark] <= to && marks.from[mark] + marks.length[mark] >= from);
  if (mark !== undefined) parts.push(marks.what[mark]);
  let found = 0;
  for (let [hold, end] = holdsBetween(row, from, to); hold < end; hold++) {
    if (workEnd(hold) >= from && ++found <= 2) parts.push(describeHold(hold));
  }
  if (found > 2) parts.push(`and ${counted(found - 2, "more hold")} here`);
  return parts;
}

const pointerX = (event) => event.clientX - element("faults").getBoundingClientRect().left;

function point(event) {
  const describe = { faults: describeFaults, names: describeNames }[event.target.id];
  const x = pointerX(event);
  // Over the labels the span is empty.
  const span = x < view.left ? [Infinity, -Infinity] : [timeAt(x - 2), timeAt(x + 2)];
  tooltip.textContent = describe?.(event.offsetY, ...span).join("\n\n") ?? "";
  tooltip.hidden = tooltip.textContent === "";
  const below = event.clientY + 16, above = event.clientY - 8 - tooltip.offsetHeight;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 24))}px`;
  tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : Math.max(0, above)}px`;
}

let dragStart = null;
const dragged = (event) => [dragStart, Math.min(Math.max(pointerX(event), view.left), view.width)].sort((a, b) => a - b);

chart.onpointerdown = (event) => {
  if (event.button !== 0 || event.target.tagName !== "CANVAS" || pointerX(event) < view.left) return;
  dragStart = pointerX(event);
  chart.setPointerCapture(event.pointerId);
};
chart.onpointermove = (event) => {
  if (dragStart === null) return point(event);
  const [left, right] = dragged(event);
  Object.assign(selection.style, { left: `${left}px`, width: `${right - left}px` });
  selection.hidden = false;
  tooltip.hidden = true;
};
chart.onpointerup = (event) => {
  if (dragStart === null) return;
  const [left, right] = dragged(event);
  if (right - left > 4) show(timeAt(left), timeAt(right));
};
chart.onlostpointercapture = () => {
  dragStart = null;
  selection.hidden = true;
};
chart.onpointerleave = () => (tooltip.hidden = true);

chart.addEventListener("wheel", (event) => {
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(event.deltaY / 200), timeAt(Math.max(pointerX(event), view.left)));
  else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) pan((event.deltaX || event.deltaY) / plotWidth());
  else return;
  event.preventDefault();
}, { passive: false });

const actions = {
  in: () => zoom(1 / 3),
  out: () => zoom(3),
  earlier: () => pan(-1 / 3),
  later: () => pan(1 / 3),
  all: () => show(0, runLength),
  previous: () => choose(Math.max(view.mark, 0) - 1),
  next: () => choose(view.mark + 1),
};
const keys = { "+": "in", "=": "in", "-": "out", ArrowLeft: "earlier", ArrowRight: "later", 0: "all" };

for (const [id, action] of Object.entries(actions)) element(id).onclick = action;
for (const button of document.querySelectorAll("[data-mark]")) button.onclick = () => choose(Number(button.dataset.mark));
chart.onkeydown = (event) => {
  if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
  actions[keys[event.key]]();
  event.preventDefault();
};
element("search").oninput = (event) => search(event.target.value);
scroller.onscroll = () => {
  tooltip.hidden = true;
  redraw();
};
new ResizeObserver(redraw).observe(scroller);

// With more holders than colours, a colour says only that the holder has changed.
if (holders.owner.length <= holderColours.length) {
  holders.owner.forEach((owner, holder) => {
    const entry = document.createElement("span"), swatch = document.createElement("i");
    swatch.style.background = holderColours[holder];
    entry.append(swatch, `held by ${shorten(owner, 300)}`);
    element("owners").append(entry);
  });
} else {
  element("owners").textContent = `${counted(holders.owner.length, "holder")} share the cool colours`;
}
element("stepper").hidden = marks.row.length === 0;
search("");
