// The table of runs. Clicking a run shows the run on the timeline.

function renderRunList(timeline) {
  const INITIAL_ROW_COUNT = 8;
  const section = document.getElementById("runs");
  const [loadSelect, orderSelect, moreButton] = ["run-load", "run-order", "more-runs"].map((id) =>
    document.getElementById(id),
  );
  const allRuns = data.runs.flatMap((runs, load) =>
    runs.map(([start, duration, peak, energy, cost]) => ({
      load,
      start,
      duration,
      peak,
      energy,
      cost,
    })),
  );
  data.runs.forEach(
    (runs, load) => runs.length && loadSelect.add(new Option(data.loads[load].name, load)),
  );

  const [first, last] = timeline.fullRange;
  const formatDay = last - first > 300 * DAY ? formatDate.dayAndYear : formatDate.weekday;
  const createRow = ({ load, start, duration, peak, energy, cost }) => {
    const localTimestamp = toLocal(start);
    const onclick = () => timeline.scrollToRange(start - duration, start + 2 * duration);
    const started = `${formatDay(localTimestamp)}, ${formatDate.clock(localTimestamp, timeline.estimate.period)}`;
    const link = createElement(
      "button",
      { onclick, title: `Show ${formatDate.date(localTimestamp)} on the timeline` },
      started,
    );
    const createCell = (content, className = "") => createElement("td", { className }, content);
    const cells = [createNameTag(data.loads[load]), link, format.duration(duration)].map(
      (content) => createCell(content),
    );
    cells.push(createCell(format.power(peak), "wide"), createCell(format.energy(energy)));
    if (data.units.currency !== null) cells.push(createCell(format.cost(cost), "wide"));
    return createElement("tr", {}, ...cells);
  };
  const renderRows = (count) => {
    const [load, key] = [loadSelect.value, orderSelect.value];
    const runs = allRuns
      .filter((run) => load === "" || run.load === Number(load))
      .sort((a, b) => b[key] - a[key]);
    section.querySelector("tbody").replaceChildren(...runs.slice(0, count).map(createRow));
    const countLabel = `${formatSignificant(Math.min(count, runs.length))} of ${formatSignificant(runs.length)} runs`;
    section.querySelector("output").value = runs.length
      ? countLabel
      : "No appliance rose above its standby.";
    Object.assign(moreButton, {
      hidden: count >= runs.length,
      onclick: () => renderRows(count + 50),
    });
  };
  loadSelect.onchange = orderSelect.onchange = () => renderRows(INITIAL_ROW_COUNT);
  renderRows(INITIAL_ROW_COUNT);
}
