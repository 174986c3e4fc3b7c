"use strict";

const REFRESH_INTERVAL_MS = 2000;
const getElement = (id) => document.getElementById(id);

// String children become text nodes, so names cannot inject markup.
function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function formatAmount(value, unit, decimals) {
  if (value === null) return "–";
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay: "negative" };
  return `${value.toLocaleString(undefined, digits)} ${unit}`.trim();
}

function formatAge(seconds) {
  if (seconds < 120) return `${seconds} s ago`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min ago` : `${Math.round(seconds / 3600)} h ago`;
}

// `columns` holds [heading, className] pairs. The first cell of a row is the row header.
function createTable(className, columns, rows) {
  const createCell = (tag, content, index) => createElement(tag, columns[index][1], content);
  const head = createElement("tr", "", ...columns.map(([heading], index) => createCell("th", heading, index)));
  const body = rows.map((row) => createElement("tr", "", ...row.map((content, index) => createCell(index ? "td" : "th", content, index))));
  return createElement("table", className, createElement("thead", "", head), createElement("tbody", "", ...body));
}

function createApplianceTable(meter, today) {
  const maxValue = Math.max(...meter.appliances.map(({ value }) => value ?? 0), Number.MIN_VALUE);
  const rows = meter.appliances.map(({ name, value, on, day_kwh, total_kwh }) => {
    const bar = createElement("div", "bar");
    bar.style.width = `${(100 * Math.max(value ?? 0, 0)) / maxValue}%`;
    const state = on === null ? "" : createElement("span", on ? "good" : "muted", on ? "on" : "off");
    const currentValue = formatAmount(value, meter.unit, meter.unit === "A" ? 2 : 0);
    return [name, state, bar, currentValue, formatAmount(day_kwh, "kWh", 2), formatAmount(total_kwh, "kWh", 2)];
  });
  const day = meter.day === today || !meter.day ? "Today" : meter.day;
  const columns = [["Appliance", ""], ["State", ""], ["Relative", "bar-column"], ["Now", "number"], [day, "number"], ["Total", "number wide"]];
  return createTable("appliances", columns, rows);
}

function createInputTable(meter) {
  const rows = meter.inputs.map(({ topic, plug, has_value, seconds_ago, messages, dropped, problem }) => {
    const counts = Object.entries(dropped).filter(([, count]) => count > 0);
    const reasons = counts.map(([reason, count]) => `${count} ${reason.replace("_", " ")}`).join(", ");
    const isHealthy = has_value && (plug !== null || meter.live);
    return [
      plug === null ? topic : `${topic} (${plug})`,
      createElement("span", isHealthy ? "good" : "bad", seconds_ago === null ? "never" : formatAge(seconds_ago)),
      formatAmount(messages, "", 0),
      createElement("div", "", reasons || (problem ? "" : "none"), createElement("div", "muted", problem ?? "")),
    ];
  });
  return createTable("inputs", [["Input", ""], ["Last message", "number"], ["Messages", "number wide"], ["Errors", ""]], rows);
}

const createWarning = (text) => createElement("p", "problem", text[0].toUpperCase() + text.slice(1));

function createMeterCard(meter, today) {
  const details = [
    meter.last_reading ? `Last reading at ${new Date(meter.last_reading).toLocaleString()}` : "No reading yet",
    meter.period ? `an estimate every ${meter.period}` : "no model",
  ];
  if (meter.recorded_rows !== null) details.push(`${formatAmount(meter.recorded_rows, "rows", 0)} recorded since the start`);
  const outageLabel = meter.problems.length > 0 ? "unavailable" : "silent";
  const badge = createElement("span", meter.live ? "badge good" : "badge bad", meter.live ? "live" : outageLabel);
  return createElement(
    "section",
    "",
    createElement("h2", "", meter.name, badge),
    createElement("p", "muted", details.join(" · ")),
    ...meter.problems.map(createWarning),
    meter.appliances.length ? createApplianceTable(meter, today) : "",
    createInputTable(meter),
  );
}

function renderStatus(status) {
  getElement("broker").textContent = `Broker ${status.broker}`;
  getElement("problems").replaceChildren(...status.problems.map(createWarning));
  getElement("search").hidden = status.meters.length === status.total && !getElement("filter").value;
  getElement("count").textContent = `Showing ${status.meters.length} of ${status.matching}`;
  getElement("meters").replaceChildren(...status.meters.map((meter) => createMeterCard(meter, status.today)));
  getElement("meters").className = "";
}

async function refreshStatus() {
  const id = getElement("filter").value.trim().toLowerCase().replace(/[^a-z0-9]/gu, (character) =>
    character.codePointAt(0) < 128 ? "_" : `u${character.codePointAt(0).toString(16)}`);
  try {
    const response = await fetch(`status.json?meter=${id}`, { signal: AbortSignal.timeout(15000) });
    renderStatus(await response.json());
  } catch {
    getElement("problems").replaceChildren(createWarning("The service does not answer. The values shown are stale."));
    getElement("meters").className = "stale";
  }
}

async function pollStatus() {
  await refreshStatus();
  setTimeout(pollStatus, REFRESH_INTERVAL_MS);
}

getElement("filter").addEventListener("input", refreshStatus);
pollStatus();
