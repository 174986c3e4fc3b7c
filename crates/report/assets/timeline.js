// The stacked timeline, the overview and the comparison charts. The timeline and comparisons share
// one time range.

const TICK_INTERVALS = [
  ...[1, 10, 100, 500],
  ...[1, 2, 5, 10, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14].map((count) => count * DAY),
];
const MONDAY = 4 * DAY;

class Timeline {
  constructor(estimate, truth) {
    Object.assign(this, { estimate, truth });
    this.fullRange = [estimate.timestamps[0], estimate.timestamps.at(-1) + estimate.period];
    this.main = new Plot(document.getElementById("stack"));
    this.overview = new Plot(document.getElementById("overview"), { top: 0, bottom: 0 });
    this.comparisons = [...document.querySelectorAll("#truth canvas")].map(
      (canvas) => new Plot(canvas),
    );
    for (const plot of [this.main, ...this.comparisons]) this.attachGestures(plot);
    this.attachControls();
    this.showLatest(this.main.canvas.clientWidth < 600 ? DAY : 3 * DAY);
  }

  /** Shows the latest range of duration `span` that is at least half measured, or else the full range. */
  showLatest(span) {
    const { timestamps, period } = this.estimate;
    const minRowCount = Math.ceil(span / period / 2);
    const last = timestamps.findLastIndex(
      (timestamp, row) => timestamp - timestamps[row + 1 - minRowCount] < span,
    );
    if (last < 0) this.setRange(...this.fullRange);
    else this.setRange(timestamps[last] + period - span, timestamps[last] + period);
  }

  get span() {
    return this.until - this.from;
  }

  /** Sets the visible range, clamped to the data and to at least ten rows. */
  setRange(from, until) {
    const [first, last] = this.fullRange;
    const span = Math.min(last - first, Math.max(until - from, 10 * this.estimate.period));
    this.from = Math.max(first, Math.min(last - span, (from + until - span) / 2));
    this.until = this.from + span;
    this.redraw();
  }

  /** Sets the visible range, and scrolls the timeline into view. */
  scrollToRange(from, until) {
    this.setRange(from, until);
    document.getElementById("timeline").scrollIntoView({ behavior: "smooth", block: "nearest" });
  }

  zoom(factor, fraction = 0.5) {
    const pivot = this.from + fraction * this.span;
    this.setRange(
      pivot - fraction * this.span * factor,
      pivot + (1 - fraction) * this.span * factor,
    );
  }

  pan(spans) {
    this.setRange(this.from + spans * this.span, this.until + spans * this.span);
  }

  redraw() {
    this.animationFrame ||= requestAnimationFrame(() => {
      this.animationFrame = 0;
      this.draw();
    });
  }

  /** Returns buckets of at least one pixel, aligned to absolute time so that panning does not cause flicker. */
  computeBuckets(period, from, until, pixels) {
    const minSpacing = (until - from) / Math.max(1, pixels);
    const roundInterval = [period, ...TICK_INTERVALS].find(
      (step) => step >= minSpacing && step % period === 0,
    );
    const step = roundInterval ?? period * Math.ceil(minSpacing / period);
    const offset = step > period ? getUtcOffset(from) - (getUtcOffset(from) % period) : 0;
    const first = Math.floor((from + offset) / step) * step - offset;
    const edges = Array.from(
      { length: Math.ceil((until - first) / step) + 1 },
      (_, n) => first + n * step,
    );
    return { step, edges, fractions: edges.map((edge) => (edge - from) / (until - from)) };
  }

  draw() {
    const { estimate, main, from, until } = this;
    const createDescriber =
      ({ step, edges }, entries) =>
      (fraction) => {
        const column = Math.min(
          edges.length - 2,
          Math.floor((from + fraction * this.span - edges[0]) / step),
        );
        const localTimestamp = toLocal(edges[column]);
        const title = `${formatDate.date(localTimestamp)}, ${formatDate.clock(localTimestamp, step)}`;
        return { title, entries: entries(column), format: format.power };
      };
    main.clear();
    const buckets = this.computeBuckets(estimate.period, from, until, main.width);
    const layers = getVisibleLoads().map((load) => ({
      ...data.loads[load],
      values: computeBucketMeans(estimate, load, buckets.edges),
    }));
    main.drawStack(buckets.fractions, layers, { unit: data.units.power });
    main.describe = createDescriber(buckets, (column) => buildTooltipEntries(layers, column));
    this.drawTimeAxis(main);

    this.comparisons.forEach((plot, series) => {
      plot.clear();
      const load = data.comparedLoadIndices[series];
      const commonBuckets = this.computeBuckets(
        Math.max(estimate.period, this.truth.period),
        from,
        until,
        plot.width / 1.5,
      );
      const estimated = computeBucketMeans(estimate, load, commonBuckets.edges);
      const measured = computeBucketMeans(this.truth, series, commonBuckets.edges);
      const layer = { ...data.loads[load], values: estimated };
      plot.drawStack(commonBuckets.fractions, [layer], {
        unit: data.units.power,
        include: measured,
      });
      plot.drawLine(commonBuckets.fractions, measured, getThemeColour("--text"));
      plot.describe = createDescriber(commonBuckets, (column) => [
        { name: "estimated", colour: layer.colour, value: estimated[column] },
        { name: "measured", colour: "var(--text)", value: measured[column] },
      ]);
      this.drawTimeAxis(plot);
    });

    this.drawOverview();
    const ends = [from, until].map(toLocal);
    const [start, end] = ends.map(
      (localTimestamp) =>
        `${formatDate.date(localTimestamp)}, ${formatDate.clock(localTimestamp, buckets.step)}`,
    );
    document.getElementById("shown").value =
      `${start} to ${end} · means of ${format.duration(buckets.step)}`;
  }

  /** Draws tick labels at round local times, and the current selection. */
  drawTimeAxis(plot) {
    const minSpacing = (64 * this.span) / Math.max(1, plot.width);
    const step = TICK_INTERVALS.find((step) => step >= minSpacing);
    const [first, last] = [toLocal(this.from), toLocal(this.until)];
    const label = (text, localTimestamp) =>
      plot.drawLabel(text, (fromLocal(localTimestamp) - this.from) / this.span);
    if (step) {
      for (
        let localTimestamp = Math.ceil((first - MONDAY) / step) * step + MONDAY;
        localTimestamp <= last;
        localTimestamp += step
      ) {
        label(
          localTimestamp % DAY
            ? formatDate.clock(localTimestamp, step)
            : formatDate.weekday(localTimestamp),
          localTimestamp,
        );
      }
    } else {
      const months =
        [1, 2, 3, 6].find((count) => count * 31 * DAY >= minSpacing) ??
        12 * Math.ceil(minSpacing / 365 / DAY);
      const start = (month) => new Date(0).setUTCFullYear(new Date(first).getUTCFullYear(), month);
      for (let month = 0; start(month) <= last; month += months) {
        if (start(month) >= first) label(formatDate.month(start(month)), start(month));
      }
    }
    if (this.selection) plot.drawHighlight(...this.selection);
  }

  drawOverview() {
    const { overview, estimate } = this;
    const [first, last] = this.fullRange;
    overview.clear();
    if (!this.overviewData) {
      const { edges, fractions } = this.computeBuckets(estimate.period, first, last, 400);
      this.overviewData = {
        fractions,
        series: data.loads.map((_, load) => computeBucketMeans(estimate, load, edges)),
      };
    }
    const totals = this.overviewData.series.reduce((sums, values) =>
      sums.map((sum, n) => (sum || 0) + (values[n] || 0)),
    );
    overview.drawStack(this.overviewData.fractions, [{ colour: "#a3abb580", values: totals }]);
    overview.drawHighlight(
      ...[this.from, this.until].map((timestamp) => (timestamp - first) / (last - first)),
    );
  }

  /** A mouse drag selects a range, one touch pans, and two touches zoom. */
  attachGestures(plot) {
    const touches = new Map();
    const on = (type, listener) => plot.canvas.addEventListener(type, listener, { passive: false });
    const release = (event) => {
      touches.delete(event.pointerId);
      const [left, right] = this.selection?.sort((a, b) => a - b) ?? [0, 0];
      this.selection = null;
      if ((right - left) * plot.width > 4)
        this.setRange(this.from + left * this.span, this.from + right * this.span);
      else this.redraw();
    };
    on("pointerdown", (event) => {
      if (event.button) return;
      plot.canvas.setPointerCapture(event.pointerId);
      if (event.pointerType === "mouse")
        this.selection = [plot.getPointerFraction(event), plot.getPointerFraction(event)];
      else touches.set(event.pointerId, plot.getPointerFraction(event));
    });
    on("pointermove", (event) => {
      const previous = touches.get(event.pointerId);
      const current = plot.getPointerFraction(event);
      if (this.selection) {
        this.selection[1] = current;
        this.redraw();
      } else if (previous !== undefined) {
        const other = [...touches].find(([id]) => id !== event.pointerId)?.[1];
        const distanceToOther = (fraction) => Math.max(0.02, Math.abs(fraction - other));
        touches.set(event.pointerId, current);
        if (other === undefined) this.pan(previous - current);
        else this.zoom(distanceToOther(previous) / distanceToOther(current), other);
      }
    });
    on("pointerup", release);
    on("pointercancel", release);
    on("dblclick", () => this.setRange(...this.fullRange));
    on("wheel", (event) => {
      // Vertical wheel events scroll the page. A touchpad pinch arrives as a wheel event with Ctrl.
      if (event.ctrlKey)
        this.zoom(
          Math.exp(Math.max(-40, Math.min(40, event.deltaY)) / 100),
          plot.getPointerFraction(event),
        );
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / plot.width);
      else return;
      event.preventDefault();
    });
    plot.attachTooltip((fraction) => plot.describe(fraction));
  }

  attachControls() {
    for (const button of document.querySelectorAll("#timeline .buttons button")) {
      const { days, move, zoom } = button.dataset;
      button.addEventListener("click", () => {
        if (days)
          this.setRange(
            this.until - Math.min(days * DAY, this.fullRange[1] - this.fullRange[0]),
            this.until,
          );
        else if (move) this.pan(Number(move));
        else this.zoom(Number(zoom));
      });
    }
    this.main.canvas.addEventListener("keydown", (event) => {
      const move = { ArrowLeft: -0.25, ArrowRight: 0.25 }[event.key];
      const zoom = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (move) this.pan(move);
      if (zoom) this.zoom(zoom);
    });
    const centre = (event) => {
      if (!event.buttons) return;
      const middle =
        this.fullRange[0] +
        this.overview.getPointerFraction(event) * (this.fullRange[1] - this.fullRange[0]);
      this.setRange(middle - this.span / 2, middle + this.span / 2);
    };
    for (const type of ["pointerdown", "pointermove"])
      this.overview.canvas.addEventListener(type, centre);
  }
}
