// Decoding and formatting of the embedded chart data. All scripts are concatenated into one module.

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const data = JSON.parse(document.getElementById("charts").value);
const hiddenLoads = new Set();

/** Returns load indices in stacking order: "other" at the bottom as the steadiest, the smallest on top. */
function getVisibleLoads() {
  const order = [...data.loads.keys()].filter((load) => !hiddenLoads.has(load));
  return order.sort((a, b) => (data.loads[b].name === "other") - (data.loads[a].name === "other"));
}

/** Decodes the format of encoding.rs into `output`. Uses arithmetic, since bit operations truncate to 32 bits. */
async function decodeIntegers(encoded, output, convert) {
  const binary = atob(encoded);
  const compressed = new Uint8Array(binary.length);
  for (let offset = 0; offset < compressed.length; offset++)
    compressed[offset] = binary.charCodeAt(offset);
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  for (let row = 0, offset = 0, integer = 0; row < output.length; row++) {
    const isNegative = bytes[offset] & 1;
    let zigzag = 0;
    for (let weight = 1, byte = 128; byte >= 128; weight *= 128)
      zigzag += ((byte = bytes[offset++]) & 127) * weight;
    integer += isNegative ? -(zigzag + 1) / 2 : zigzag / 2;
    output[row] = convert(integer);
  }
  return output;
}

async function decodeSeries({ period, rowCount, gridIndices, resolution, series }) {
  const toValue = (integer) => (integer & 1 ? NaN : (integer / 2) * resolution);
  return {
    period,
    timestamps: await decodeIntegers(
      gridIndices,
      new Float64Array(rowCount),
      (gridIndex) => gridIndex * period,
    ),
    series: await Promise.all(
      series.map((encoded) => decodeIntegers(encoded, new Float32Array(rowCount), toValue)),
    ),
  };
}

/** Returns the index of the first row at or after `timestamp`. */
function findRowIndex(timestamps, timestamp) {
  let low = 0;
  let high = timestamps.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timestamps[middle] < timestamp) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Returns the mean of one series between each pair of `edges`, or NaN for a bucket without readings. */
function computeBucketMeans(table, series, edges) {
  const values = table.series[series];
  const rows = edges.map((edge) => findRowIndex(table.timestamps, edge));
  return rows.slice(1).map((end, bucket) => {
    let sum = 0;
    let count = 0;
    for (let row = rows[bucket]; row < end; row++) {
      const value = values[row];
      if (Number.isNaN(value)) continue;
      sum += value;
      count++;
    }
    return sum / count;
  });
}

const getUtcOffset = (timestamp) =>
  (data.utcOffsets.findLast(([from]) => from <= timestamp) ?? data.utcOffsets[0])[1];
const toLocal = (timestamp) => timestamp + getUtcOffset(timestamp);
const fromLocal = (localTimestamp) =>
  localTimestamp - getUtcOffset(localTimestamp - getUtcOffset(localTimestamp));

const WEEKDAYS = "Sun Mon Tue Wed Thu Fri Sat".split(" ");
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

/** Formatters of wall-clock timestamps. */
const formatDate = {
  month: (localTimestamp) =>
    `${MONTHS[new Date(localTimestamp).getUTCMonth()]} ${new Date(localTimestamp).getUTCFullYear()}`,
  day: (localTimestamp) =>
    `${new Date(localTimestamp).getUTCDate()} ${MONTHS[new Date(localTimestamp).getUTCMonth()]}`,
  weekday: (localTimestamp) =>
    `${WEEKDAYS[new Date(localTimestamp).getUTCDay()]} ${formatDate.day(localTimestamp)}`,
  dayAndYear: (localTimestamp) =>
    `${formatDate.day(localTimestamp)} ${new Date(localTimestamp).getUTCFullYear()}`,
  date: (localTimestamp) =>
    `${formatDate.weekday(localTimestamp)} ${new Date(localTimestamp).getUTCFullYear()}`,
  clock(localTimestamp, step = MINUTE) {
    const digits = step < SECOND ? 12 : step < MINUTE ? 8 : 5;
    return new Date(localTimestamp).toISOString().slice(-13, digits - 13);
  },
};

function formatSignificant(value) {
  const decimals = value
    ? Math.min(3, Math.max(0, 2 - Math.floor(Math.log10(Math.abs(value)))))
    : 0;
  return value.toLocaleString("en", { maximumFractionDigits: decimals }).replace("-", "−");
}

const format = {
  power: (value) => `${formatSignificant(value)}\u00a0${data.units.power}`,
  energy: (value) => `${formatSignificant(value)}\u00a0${data.units.energy}`,
  cost: (value) =>
    `${value <= -0.005 ? "−" : ""}${data.units.currency}${Math.abs(value).toFixed(2)}`,
  duration(duration) {
    if (duration < MINUTE) return `${formatSignificant(duration / SECOND)}\u00a0s`;
    if (duration >= DAY)
      return duration === DAY ? "1\u00a0day" : `${formatSignificant(duration / DAY)}\u00a0days`;
    const minutes = Math.round(duration / MINUTE);
    const parts = [
      [Math.floor(minutes / 60), "h"],
      [minutes % 60, "min"],
    ];
    return parts
      .filter(([count]) => count)
      .map((part) => part.join("\u00a0"))
      .join(" ");
  },
};

/** Strings in `children` become text nodes, and are never parsed as markup. */
function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function createNameTag({ name, colour }) {
  const tag = createElement("span", { className: "name" }, name);
  tag.style.setProperty("--colour", colour ?? "transparent");
  return tag;
}
