// The entry point: creates the charts and connects the legend.

const timeline = new Timeline(
  await decodeSeries(data.estimate),
  data.truth && (await decodeSeries(data.truth)),
);
const days = fillDayGaps(data.days);
const byMonth = days.length > 120;
const charts = [
  timeline,
  new BarChart(document.getElementById("days"), days, {
    label: (day) => (byMonth ? formatDate.month : formatDate.day)(day * DAY),
    isTick: (day, minSpacing) => isTickDay(day, minSpacing, byMonth),
    title: (day) => formatDate.date(day * DAY),
    onSelect: (day) => timeline.scrollToRange(fromLocal(day * DAY), fromLocal((day + 1) * DAY)),
  }),
  new BarChart(document.getElementById("hours"), data.hours, {
    label: (hour) => formatDate.clock(hour * HOUR),
    isTick: (hour, minSpacing) =>
      hour % ([1, 2, 3, 4, 6].find((count) => count >= minSpacing) ?? 12) === 0,
    title: (hour) => `${formatDate.clock(hour * HOUR)} to ${formatDate.clock((hour + 1) * HOUR)}`,
  }),
];
renderRunList(timeline);

const redrawAll = () => charts.forEach((chart) => chart.redraw());
document.querySelectorAll(".legend button").forEach((button, load) => {
  button.addEventListener("click", () => {
    if (!hiddenLoads.delete(load)) hiddenLoads.add(load);
    button.setAttribute("aria-pressed", !hiddenLoads.has(load));
    redrawAll();
  });
});
new ResizeObserver(redrawAll).observe(timeline.main.canvas);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawAll);
