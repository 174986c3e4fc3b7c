// The bar charts by day and by hour.

class BarChart {
  /** `label` and `title` format a bar's index for the axis and the tooltip. `isTick` selects the labelled bars. */
  constructor(section, bars, { label, title, isTick, onSelect }) {
    Object.assign(this, {
      bars,
      label,
      isTick,
      measure: "energy",
      plot: new Plot(section.querySelector("canvas")),
    });
    const findColumn = (fraction) => Math.min(bars.length - 1, Math.floor(fraction * bars.length));
    this.plot.attachTooltip((fraction) => ({
      title: title(bars[findColumn(fraction)].index),
      entries: buildTooltipEntries(this.layers, findColumn(fraction)),
      format: format[this.measure],
    }));
    this.plot.canvas.addEventListener("dblclick", (event) =>
      onSelect?.(bars[findColumn(this.plot.getPointerFraction(event))].index),
    );
    const buttons = section.querySelectorAll("[data-measure]");
    for (const button of buttons) {
      button.addEventListener("click", () => {
        this.measure = button.dataset.measure;
        buttons.forEach((other) => other.setAttribute("aria-pressed", other === button));
        this.redraw();
      });
    }
  }

  redraw() {
    const { bars, plot, measure } = this;
    const values = (load) => bars.map((bar) => bar[measure]?.[load] ?? NaN);
    this.layers = getVisibleLoads().map((load) => ({ ...data.loads[load], values: values(load) }));
    plot.clear();
    const edges = Array.from({ length: bars.length + 1 }, (_, edge) => edge / bars.length);
    const width = Math.max(1, plot.width) / bars.length;
    const unit = measure === "energy" ? data.units.energy : data.units.currency.trim() || "cost";
    plot.drawStack(edges, this.layers, { unit, gap: width > 5 ? Math.max(2, width - 56) : 0 });
    const minSpacing = (plot.context.measureText(this.label(bars[0].index)).width + 24) / width;
    bars.forEach(({ index }, column) => {
      if (this.isTick(index, minSpacing))
        plot.drawLabel(this.label(index), (column + 0.5) / bars.length);
    });
  }
}

/** Inserts an empty bar for each missing day, or a single one for a gap of over 92 days. */
function fillDayGaps(days) {
  return days.flatMap((day, position) => {
    const missingCount = position ? day.index - days[position - 1].index - 1 : 0;
    const emptyCount = missingCount > 92 ? 1 : missingCount;
    return [
      ...Array.from({ length: emptyCount }, (_, n) => ({ index: day.index - emptyCount + n })),
      day,
    ];
  });
}

/** Returns whether to label `day`, given labels `minSpacing` days apart: Mondays, or firsts of months. */
function isTickDay(day, minSpacing, byMonth) {
  const date = new Date(day * DAY);
  const days =
    [1, 2, 3, 7, 14].find((count) => count >= minSpacing) ?? 7 * Math.ceil(minSpacing / 7);
  if (!byMonth) return (day - MONDAY / DAY) % days === 0;
  const months =
    [1, 2, 3, 4, 6].find((count) => 30 * count >= minSpacing) ?? 12 * Math.ceil(minSpacing / 365);
  return (
    date.getUTCDate() === 1 && (12 * date.getUTCFullYear() + date.getUTCMonth()) % months === 0
  );
}
