// Drawing primitives for all charts: a high-DPI canvas, a value axis, stacked columns and a
// tooltip.

const getThemeColour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

class Plot {
  constructor(canvas, { top = 22, bottom = 22 } = {}) {
    Object.assign(this, {
      canvas,
      top,
      bottomMargin: bottom,
      left: 44,
      context: canvas.getContext("2d"),
    });
  }

  clear() {
    const { clientWidth, clientHeight } = this.canvas;
    this.width = clientWidth - this.left;
    this.bottom = clientHeight - this.bottomMargin;
    this.canvas.width = Math.round(clientWidth * devicePixelRatio);
    this.canvas.height = Math.round(clientHeight * devicePixelRatio);
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = `11px ${getComputedStyle(this.canvas).fontFamily}`;
  }

  /** Returns the pointer's horizontal position in the plot area, from 0 to 1. */
  getPointerFraction({ clientX }) {
    const x = clientX - this.canvas.getBoundingClientRect().left - this.left;
    return Math.min(1, Math.max(0, x / this.width));
  }

  /** Rounds to a device pixel, so that adjacent columns leave no gap. */
  toCanvasX(fraction) {
    const x = this.left + this.width * Math.min(1, Math.max(0, fraction));
    return Math.round(x * devicePixelRatio) / devicePixelRatio;
  }

  toCanvasY(value) {
    return this.bottom - ((this.bottom - this.top) * (value - this.low)) / (this.high - this.low);
  }

  /** Scales the value axis to `values`. With a `unit`, also draws grid lines and tick labels. */
  drawAxis(values, unit) {
    const finite = values.filter(Number.isFinite);
    this.low = finite.reduce((a, b) => Math.min(a, b), 0);
    this.high = 1.04 * finite.reduce((a, b) => Math.max(a, b), 0) || 1;
    if (unit === undefined) return;
    const minStep = (this.high - this.low) / Math.max(2, (this.bottom - this.top) / 40);
    const steps = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(minStep)));
    const step = steps.find((step) => step >= minStep);
    const { context } = this;
    for (let tick = Math.ceil(this.low / step); tick * step <= this.high; tick++) {
      const y = Math.round(this.toCanvasY(tick * step));
      context.fillStyle = getThemeColour("--border");
      context.fillRect(this.left, y, this.width, 1);
      this.drawText(formatSignificant(tick * step || 0), this.left - 6, y + 4, "right");
    }
    this.drawText(unit, this.left - 6, 12, "right");
  }

  drawText(text, x, y, textAlign) {
    Object.assign(this.context, { textAlign, fillStyle: getThemeColour("--muted") }).fillText(
      text,
      x,
      y,
    );
  }

  /** Draws a label below the plot area, unless the label would overflow the canvas. */
  drawLabel(text, fraction) {
    const x = this.toCanvasX(fraction);
    if (x + this.context.measureText(text).width / 2 > this.left + this.width) return;
    this.drawText(text, x, this.bottom + 17, "center");
    this.context.fillRect(x, this.bottom + 1, 1, 4);
  }

  /** Stacks `layers` of {colour, values} between `edges`. Negative values stack below zero. */
  drawStack(edges, layers, { unit, gap = 0, include = [] } = {}) {
    const stackHeights = [edges.map(() => 0), edges.map(() => 0)];
    const spans = layers.map(({ values }) =>
      values.map((value, column) => {
        const heights = stackHeights[Number(value < 0)];
        return [heights[column], (heights[column] += value || 0)];
      }),
    );
    this.drawAxis([...stackHeights.flat(), ...include], unit);
    spans.forEach((columns, layer) => {
      this.context.fillStyle = layers[layer].colour;
      columns.forEach(([from, to], column) => {
        const [left, right] = [this.toCanvasX(edges[column]), this.toCanvasX(edges[column + 1])];
        this.context.fillRect(
          left + gap / 2,
          this.toCanvasY(from),
          right - left - gap,
          this.toCanvasY(to) - this.toCanvasY(from),
        );
      });
    });
  }

  /** Draws a step line, with gaps at NaN values. */
  drawLine(edges, values, strokeStyle) {
    const context = Object.assign(this.context, { strokeStyle, lineWidth: 1 });
    context.beginPath();
    values.forEach((value, column) => {
      if (Number.isNaN(value)) return;
      context[Number.isFinite(values[column - 1]) ? "lineTo" : "moveTo"](
        this.toCanvasX(edges[column]),
        this.toCanvasY(value),
      );
      context.lineTo(this.toCanvasX(edges[column + 1]), this.toCanvasY(value));
    });
    context.stroke();
  }

  /** Highlights the range between the fractions `from` and `to`. */
  drawHighlight(from, to) {
    const context = Object.assign(this.context, {
      fillStyle: getThemeColour("--accent"),
      globalAlpha: 0.2,
    });
    const [left, right] = [this.toCanvasX(Math.min(from, to)), this.toCanvasX(Math.max(from, to))];
    context.fillRect(left, this.top, right - left, this.bottom - this.top);
    context.globalAlpha = 1;
    for (const edge of [left, right - 1])
      context.fillRect(edge, this.top, 1, this.bottom - this.top);
  }

  /** Shows a tooltip with the {title, entries, format} returned by `describe(fraction)`. */
  attachTooltip(describe) {
    const tooltip = document.getElementById("tip");
    const show = (event) => {
      const { title, entries, format } = describe(this.getPointerFraction(event));
      const cells = (entry) =>
        [createNameTag(entry), format(entry.value)].map((cell) => createElement("td", {}, cell));
      const rows = entries
        .filter(({ value }) => !Number.isNaN(value))
        .map((entry) => createElement("tr", {}, ...cells(entry)));
      tooltip.replaceChildren(
        createElement("strong", {}, title),
        rows.length ? createElement("table", {}, ...rows) : ": no readings",
      );
      Object.assign(tooltip.style, { left: 0, top: 0 });
      tooltip.hidden = false;
      const { clientX: x, clientY: y } = event;
      const left =
        x + 24 + tooltip.offsetWidth < innerWidth ? x + 16 : x - 16 - tooltip.offsetWidth;
      const top = Math.min(y - tooltip.offsetHeight / 2, innerHeight - tooltip.offsetHeight - 4);
      Object.assign(tooltip.style, {
        left: `${Math.max(4, left)}px`,
        top: `${Math.max(4, top)}px`,
      });
    };
    this.canvas.addEventListener("pointermove", (event) =>
      event.buttons ? (tooltip.hidden = true) : show(event),
    );
    this.canvas.addEventListener("click", show);
    this.canvas.addEventListener("pointerleave", () => (tooltip.hidden = true));
    addEventListener("scroll", () => (tooltip.hidden = true), { passive: true });
  }
}

/** Returns the tooltip entries of one column: the ten largest layers, and the total. */
function buildTooltipEntries(layers, column) {
  const entries = layers.map((layer) => ({ ...layer, value: layer.values[column] }));
  const measured = entries.filter(({ value }) => Number.isFinite(value));
  const total = measured.length ? measured.reduce((sum, { value }) => sum + value, 0) : NaN;
  const largest = measured.filter(({ value }) => value).sort((a, b) => b.value - a.value);
  return [...largest.slice(0, 10), { name: "total", value: total }];
}
