// This part unpacks the columns of timeline.go, and looks things up in them.

const READ = 1, SEMAPHORE = 2, LOST = 4, FENCED = 8, GUILTY = 16, SLOT_SHIFT = 5;
const VIOLATION = 0, EXCUSED = 1, UNGRANTED = 2;
const MAX_LANES = 6;

const element = (id) => document.getElementById(id);

async function unpack(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

const lines = (bytes) => new TextDecoder().decode(bytes).split("\n").slice(0, -1);

// Times exceed the 32 bits of JavaScript's shifts, so this multiplies.
function numbers(bytes) {
  const values = new Float64Array(bytes.length);
  let count = 0, value = 0, scale = 1;
  for (let i = 0; i < bytes.length; i++) {
    value += (bytes[i] & 127) * scale;
    scale *= 128;
    if (bytes[i] < 128) {
      values[count++] = value & 1 ? -(value + 1) / 2 : value / 2;
      value = 0;
      scale = 1;
    }
  }
  return values.slice(0, count);
}

async function table(columns, ...textColumns) {
  return Object.fromEntries(await Promise.all(Object.entries(columns).map(async ([key, base64]) =>
    [key, (textColumns.includes(key) ? lines : numbers)(await unpack(base64))])));
}

function accumulate(values) {
  for (let i = 1; i < values.length; i++) values[i] += values[i - 1];
}

// Returns the first index from low up to high that passes the test, or high.
function bisect(low, high, passes) {
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

const run = JSON.parse(element("data").textContent);
element("data").remove();
const [rows, holds, holders, marks] = await Promise.all([
  table(run.rows, "name"), table(run.holds), table(run.holders, "client", "owner"), table(run.marks, "what"),
]);
const faultRows = (run.faults ?? []).map((row) => ({ label: row.label, faults: row.faults ?? [] }));
const runLength = Math.max(run.length, 1000);

accumulate(holds.granted);
accumulate(holds.call);
accumulate(rows.holds);
const firstHold = (row) => (row === 0 ? 0 : rows.holds[row - 1]);
const leaseEnd = (hold) => holds.granted[hold] + holds.lease[hold];
const workEnd = (hold) => leaseEnd(hold) + holds.overrun[hold];

// reach is the latest end among a hold and those before it in its row. Unlike
// the ends themselves it never falls, so it can be bisected.
const reach = new Float64Array(holds.granted.length);
for (let row = 0; row < rows.name.length; row++) {
  let latest = -Infinity;
  for (let hold = firstHold(row); hold < rows.holds[row]; hold++) reach[hold] = latest = Math.max(latest, workEnd(hold));
}

// Returns a range of holds that has all those of the row between two times.
function holdsBetween(row, from, to) {
  const first = bisect(firstHold(row), rows.holds[row], (hold) => reach[hold] >= from);
  return [first, bisect(first, rows.holds[row], (hold) => holds.granted[hold] > to)];
}

// A row splits into lanes only where its holds overlap, so that none hides another.
const lane = new Uint8Array(reach.length), lanes = new Uint8Array(reach.length);
function assignLanes(row) {
  const end = rows.holds[row];
  for (let first = firstHold(row), hold = first; first < end && lanes[first] === 0; first = hold) {
    const busyUntil = [];
    do {
      let free = busyUntil.findIndex((until) => until <= holds.granted[hold]);
      if (free < 0) free = busyUntil.length < MAX_LANES ? busyUntil.length : busyUntil.indexOf(Math.min(...busyUntil));
      busyUntil[free] = workEnd(hold);
      lane[hold++] = free;
    } while (hold < end && holds.granted[hold] < reach[hold - 1]);
    lanes.fill(busyUntil.length, first, hold);
  }
}

// The rows with marks come first, so this array has no gaps.
const marksByRow = new Array(marks.row.reduce((most, row) => Math.max(most, row + 1), 0));
marks.row.forEach((row, mark) => (marksByRow[row] ??= []).push(mark));
const marksOf = (row) => marksByRow[row] ?? [];

// Returns the rows whose names contain the text in any case, with an exact match first.
function findRows(text) {
  const wanted = text.trim();
  const pattern = new RegExp(wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const exact = [], found = new Uint32Array(rows.name.length);
  let count = 0;
  rows.name.forEach((name, row) => {
    if (wanted !== "" && !pattern.test(name)) return;
    if (name.length === wanted.length) exact.push(row);
    else found[count++] = row;
  });
  found.copyWithin(exact.length, 0, count).set(exact);
  return found.subarray(0, exact.length + count);
}

const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const moment = (time) => `${(time / 1e6).toFixed(6)} s`;

function duration(time) {
  if (time < 1e3) return `${time} µs`;
  return time < 1e6 ? `${(time / 1e3).toFixed(1)} ms` : `${(time / 1e6).toFixed(2)} s`;
}

function describeHold(hold) {
  const flags = holds.flags[hold], holder = holds.holder[hold];
  const kind = flags & READ ? "read" : flags & SEMAPHORE ? `slot ${flags >> SLOT_SHIFT}` : "exclusive";
  return [
    `${holders.owner[holder]}, call ${holders.client[holder]}#${holds.call[hold]}`,
    `${kind}, ${flags & FENCED ? "with a" : "no"} fencing token`,
    `granted at ${moment(holds.granted[hold])} after a wait of ${duration(holds.waited[hold])}`,
    `held for ${duration(holds.lease[hold])}${flags & LOST ? ", then lost" : ""}`,
    ...(holds.overrun[hold] > 0 ? [`unlocked ${duration(holds.overrun[hold])} after its lease had ended`] : []),
  ].join("\n");
}

