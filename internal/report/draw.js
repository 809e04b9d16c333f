// This part draws the view. Lengths are CSS pixels, and times microseconds.

const AXIS = 24, ROW = 20, PAD = 3, MARGIN = 10, CHARACTER = 7.3;
// Browsers limit an element's height, so beyond this a pixel of scrolling moves further.
const MAX_SCROLL = 4e6;

const styles = getComputedStyle(document.documentElement);
const colour = Object.fromEntries(
  ["ink", "faint", "rule", "stripe", "violation", "overrun", "ungranted", "unreachable", "forgetful", "stopped", "chosen", "crowd"]
    .map((name) => [name, styles.getPropertyValue(`--${name}`)]));
const holderColours = styles.getPropertyValue("--holders").trim().split(" ");
const severityColours = [colour.violation, colour.overrun, colour.ungranted];

const view = { from: 0, to: runLength, rows: findRows(""), mark: -1, width: 0, left: 0 };
const scroller = element("scroller");

const longestLabel = [rows.name, faultRows.map((row) => row.label)]
  .reduce((most, labels) => labels.reduce((most, label) => Math.max(most, label.length), most), 12);

const plotWidth = () => view.width - view.left - MARGIN;
const xOf = (time) => view.left + ((time - view.from) / (view.to - view.from)) * plotWidth();
const timeAt = (x) => view.from + ((x - view.left) / plotWidth()) * (view.to - view.from);

// Returns how far the rows move for a pixel of scrolling.
function scrollRatio() {
  const scrollable = scroller.scrollHeight - scroller.clientHeight;
  return scrollable > 0 ? (view.rows.length * ROW - scroller.clientHeight) / scrollable : 1;
}
const scrolled = () => Math.round(scroller.scrollTop * scrollRatio());

function layOut() {
  element("spacer").style.height = `${Math.min(view.rows.length * ROW, MAX_SCROLL)}px`;
  element("names").style.height = "0";
  view.width = scroller.clientWidth;
  view.left = Math.round(Math.min(longestLabel * CHARACTER + 3 * MARGIN, view.width * 0.3));
}

function clearCanvas(id, height) {
  const canvas = element(id);
  canvas.width = view.width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.width = `${view.width}px`;
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  pen.font = "12px ui-monospace, monospace";
  return pen;
}

// Returns the x and the width of the visible part of a time span, or null.
function extent(from, to, minWidth) {
  if (to < view.from || from > view.to) return null;
  const x = xOf(Math.max(from, view.from));
  return [x, Math.max(xOf(Math.min(to, view.to)) - x, minWidth)];
}

function fillSpan(pen, fill, from, to, y, height, minWidth = 1) {
  const box = extent(from, to, minWidth);
  if (!box) return;
  pen.fillStyle = fill;
  // A hairline keeps neighbours apart.
  pen.fillRect(box[0], y, box[1] > 4 ? box[1] - 0.7 : box[1], height);
}

// Cuts out the middle, because names tend to differ at their ends.
function shorten(text, width) {
  const room = Math.floor(width / CHARACTER);
  if (text.length <= room) return text;
  return room < 4 ? "" : `${text.slice(0, (room - 1) >> 1)}…${text.slice(-(room >> 1))}`;
}

function firstWords(text, width) {
  const room = Math.floor(width / CHARACTER);
  return text.length <= room ? text : text.slice(0, Math.max(0, text.lastIndexOf(" ", room)));
}

function drawLabel(pen, text, y, fill) {
  const width = view.left - 2 * MARGIN;
  pen.fillStyle = fill;
  pen.fillText(shorten(text, width), MARGIN, y + ROW / 2 + 1, width);
}

function ticks() {
  const least = ((view.to - view.from) / plotWidth()) * 90;
  const power = 10 ** Math.max(0, Math.floor(Math.log10(least)));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const digits = Math.max(0, 6 - Math.floor(Math.log10(step)));
  const found = [];
  for (let time = Math.ceil(view.from / step) * step; time <= view.to; time += step) {
    found.push({ x: Math.round(xOf(time)), label: `${(time / 1e6).toFixed(digits)} s` });
  }
  return found;
}

function drawGrid(pen, height) {
  pen.fillStyle = colour.rule;
  for (const tick of ticks()) pen.fillRect(tick.x, 0, 1, height);
}

function drawFaults() {
  const height = AXIS + (faultRows.length + 1) * ROW;
  const pen = clearCanvas("faults", height);
  drawGrid(pen, height);
  pen.fillStyle = colour.faint;
  for (const tick of ticks()) {
    if (tick.x + 4 + tick.label.length * CHARACTER < view.width) pen.fillText(tick.label, tick.x + 4, AXIS / 2);
  }
  faultRows.forEach((row, i) => {
    const y = AXIS + i * ROW;
    drawLabel(pen, row.label, y, colour.ink);
    for (const fault of row.faults) {
      fillSpan(pen, colour[fault.effect], fault.from, fault.to, y + 2, ROW - 4, 3);
      const box = extent(fault.from, fault.to, 0);
      pen.fillStyle = "white";
      if (box) pen.fillText(firstWords(fault.what, box[1] - 6), box[0] + 3, y + ROW / 2 + 1);
    }
  });
  drawOverview(pen, height - ROW);
}

// The overview sums up all names: how many were granted when, and every mark.
let overview = {};
function drawOverview(pen, y) {
  const key = [view.from, view.to, view.width].join(), columns = Math.ceil(plotWidth() / 3) + 1;
  if (overview.key !== key) {
    const grants = new Uint32Array(columns), gravest = new Uint8Array(columns).fill(UNGRANTED + 1);
    const from = view.from, to = view.to, scale = plotWidth() / 3 / (to - from);
    for (let hold = 0; hold < reach.length; hold++) {
      const time = holds.granted[hold];
      if (time >= from && time <= to) grants[((time - from) * scale) | 0]++;
    }
    for (let mark = 0; mark < marks.from.length; mark++) {
      const column = Math.floor((marks.from[mark] - from) * scale);
      if (column >= 0 && column < columns) gravest[column] = Math.min(gravest[column], marks.severity[mark]);
    }
    overview = { key, grants, gravest, most: Math.max(1, ...grants) };
  }
  drawLabel(pen, "all grants", y, colour.faint);
  overview.grants.forEach((grants, column) => {
    const x = view.left + 3 * column, bar = Math.ceil((grants / overview.most) * (ROW - PAD));
    pen.fillStyle = colour.crowd;
    pen.fillRect(x, y + ROW - bar, 3, bar);
    if (overview.gravest[column] > UNGRANTED) return;
    pen.fillStyle = severityColours[overview.gravest[column]];
    pen.fillRect(x, y + 1, 3, 6);
  });
}

// A hold is skipped if it adds no pixel to its lane, so a million cost the canvas
// no more than a thousand. Holds that are too many to tell apart share a colour.
function drawHolds(pen, row, y) {
  assignLanes(row);
  const [first, end] = holdsBetween(row, view.from, view.to);
  const pixel = (view.to - view.from) / plotWidth();
  const grantsInView = end - bisect(first, end, (hold) => holds.granted[hold] >= view.from);
  const colours = grantsInView > plotWidth() / 2 ? [colour.crowd] : holderColours;
  const leases = new Float64Array(MAX_LANES).fill(-Infinity), overruns = leases.slice();
  const draw = (hold, painted, fill, from, to) => {
    const height = (ROW - 2 * PAD) / lanes[hold];
    fillSpan(pen, fill, from, to, y + PAD + lane[hold] * height, lanes[hold] > 1 ? height - 0.7 : height);
    painted[lane[hold]] = Math.max(to, from + pixel);
  };
  for (let hold = first; hold < end; hold++) {
    const from = holds.granted[hold], to = from + holds.lease[hold];
    if (to > leases[lane[hold]]) draw(hold, leases, colours[holds.holder[hold] % colours.length], from, to);
    if (holds.overrun[hold] > 0 && workEnd(hold) > overruns[lane[hold]]) {
      draw(hold, overruns, holds.flags[hold] & GUILTY ? colour.violation : colour.overrun, to, workEnd(hold));
    }
  }
}

// A mark is a frame that is wide enough to see at any zoom. The gravest lie on top.
function drawMarks(pen, row, y) {
  const pixel = (view.to - view.from) / plotWidth();
  let lastFrom = NaN, lastTo = NaN, lastSeverity = NaN;
  for (let all = marksOf(row), i = all.length - 1; i >= 0; i--) {
    const mark = all[i], severity = marks.severity[mark], from = marks.from[mark], to = from + marks.length[mark];
    if (severity === lastSeverity && Math.abs(from - lastFrom) < 2 * pixel && to < lastTo + 2 * pixel) continue;
    const box = extent(from, to, 3);
    if (!box) continue;
    [lastFrom, lastTo, lastSeverity] = [from, to, severity];
    pen.strokeStyle = severityColours[severity];
    pen.lineWidth = 1.5;
    pen.strokeRect(box[0], y + 1.5, box[1], ROW - 3);
  }
}

function drawNames() {
  const height = scroller.clientHeight, top = scrolled();
  const pen = clearCanvas("names", height);
  const visible = [];
  for (let i = Math.floor(top / ROW); i < view.rows.length && i * ROW < top + height; i++) {
    const row = view.rows[i], y = i * ROW - top;
    pen.fillStyle = row === marks.row[view.mark] ? colour.chosen : i % 2 ? colour.stripe : "white";
    pen.fillRect(0, y, view.width, ROW);
    visible.push([row, y]);
  }
  drawGrid(pen, height);
  for (const [row, y] of visible) {
    drawLabel(pen, rows.name[row], y, marks.severity[marksOf(row)[0]] === VIOLATION ? colour.violation : colour.ink);
    drawHolds(pen, row, y);
    drawMarks(pen, row, y);
  }
}

let frame = 0;
function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    layOut();
    drawFaults();
    drawNames();
  });
}

