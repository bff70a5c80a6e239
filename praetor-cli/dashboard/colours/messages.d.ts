// What the page and the worker that colours a diff say to each other.

type LineKind = "same" | "added" | "removed";

interface ColourRequest {
  path: string;
  /** Runs of lines that follow each other in the file. */
  passages: { kind: LineKind; text: string }[][];
}

/** A stretch of a line. It holds no text, so the worker cannot change what a person reads. */
type Piece = [length: number, scope: string, isChanged: boolean];

/** The pieces of each line of the passages, in order. */
type Colours = Piece[][];
