// Panning and zooming, by mouse, wheel and fingers.

class Camera {
  x = 0;
  y = 0;
  scale = 1;
  /** Whether the view refits when its contents change. The first pan or zoom turns this off. */
  isFitted = true;
  /** @type {Size} */
  world = { width: 1, height: 1 };

  /** @param {HTMLElement} frame @param {(camera: Camera) => void} show */
  constructor(frame, show) {
    this.frame = frame;
    this.show = show;
    /** @type {Map<number, Point>} */
    const fingers = new Map();
    let travelled = 0;
    const placeOf = (/** @type {MouseEvent} */ event) => {
      const { left, top } = frame.getBoundingClientRect();
      return { x: event.clientX - left, y: event.clientY - top };
    };
    frame.addEventListener("pointerdown", (event) => {
      if (event.button === 0) fingers.set(event.pointerId, placeOf(event));
      travelled = 0;
    });
    addEventListener("pointermove", (event) => {
      const from = fingers.get(event.pointerId);
      if (!from) return;
      const [to, other] = [placeOf(event), [...fingers.values()].find((it) => it !== from)];
      const distance = (/** @type {Point} */ a, /** @type {Point} */ b) => Math.hypot(a.x - b.x, a.y - b.y);
      fingers.set(event.pointerId, to);
      travelled += distance(from, to);
      if (other) this.zoom(distance(to, other) / (distance(from, other) || 1), other);
      else if (travelled > 4) this.move(this.x + to.x - from.x, this.y + to.y - from.y, this.scale);
    });
    for (const end of /** @type {const} */ (["pointerup", "pointercancel"])) addEventListener(end, (event) => fingers.delete(event.pointerId));
    // A drag that ends on a card does not choose it.
    frame.addEventListener("click", (event) => travelled > 4 && event.detail > 0 && event.stopPropagation(), true);
    frame.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : event.deltaMode ? 0.06 : 0.002)), placeOf(event));
    }, { passive: false });
  }

  /** @param {number} x @param {number} y @param {number} scale */
  move(x, y, scale) {
    Object.assign(this, { x, y, scale, isFitted: false });
    this.show(this);
  }

  /** The scale at which everything is in sight. */
  get whole() {
    const { clientWidth, clientHeight } = this.frame;
    return Math.max(0.001, Math.min(1, (clientWidth - 48) / this.world.width, (clientHeight - 48) / this.world.height));
  }

  /** @param {number} factor @param {Point} around */
  zoom(factor, around = { x: this.frame.clientWidth / 2, y: this.frame.clientHeight / 2 }) {
    const scale = Math.min(2, Math.max(this.whole / 2, this.scale * factor));
    const moved = (/** @type {"x" | "y"} */ axis) => around[axis] - ((around[axis] - this[axis]) * scale) / this.scale;
    this.move(moved("x"), moved("y"), scale);
  }

  /** Centres a box, but keeps the empty space at the edges small. @param {Box} box @param {number} scale */
  centre(box, scale) {
    /** @type {(room: number, middle: number, length: number) => number} */
    const offset = (room, middle, length) => {
      const spare = room - length * scale;
      return spare >= 48 ? spare / 2 : Math.min(24, Math.max(spare - 24, room / 2 - middle * scale));
    };
    const x = offset(this.frame.clientWidth, box.x + box.width / 2, this.world.width);
    this.move(x, offset(this.frame.clientHeight, box.y + box.height / 2, this.world.height), scale);
  }

  fit() {
    this.centre({ x: 0, y: 0, ...this.world }, this.whole);
    this.isFitted = true;
  }

  /** @param {Box} box */
  sees({ x, y, width, height }) {
    const [left, top] = [this.x + x * this.scale, this.y + y * this.scale];
    return left >= 0 && top >= 0 && left + width * this.scale <= this.frame.clientWidth && top + height * this.scale <= this.frame.clientHeight;
  }
}
