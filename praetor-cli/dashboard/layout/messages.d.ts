// What the page and the layout worker say to each other. A task is its place in `parents`.

interface Point {
  x: number;
  y: number;
}

interface Size {
  width: number;
  height: number;
}

type Box = Point & Size;

interface Shape {
  parents: number[][];
  card: Size;
  /** The width of the window over its height. */
  aspect: number;
}

interface Layout extends Size {
  /** The top left corner of each task's card. */
  places: Point[];
  /** Around tasks that share all their parents and children, and so share their lines. */
  frames: Box[];
  /** Each stands for a dependency of every task of `to` on every task of `from`. */
  lines: { from: number[]; to: number[]; points: Point[] }[];
}
