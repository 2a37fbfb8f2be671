// Matching a caller's row to the model's columns, as naively/schema/columns.py does.

import { CellReader } from "./cells.mjs";

/** A key for comparing names regardless of case and surrounding space. */
const nameKey = (name) => name.trim().toUpperCase().toLowerCase().normalize("NFC");

/** The [name, cell] pairs of an object, or of a collection such as a Map or a FormData. */
function namedCells(given) {
  const kind = Object.prototype.toString.call(given).slice("[object ".length, -1);
  if (typeof given?.get === "function" && Symbol.iterator in given) {
    const entries = [...given];
    if (new Map(entries).size === entries.length) return entries;
    throw new TypeError("A row has one cell for each column, but this one repeats a name.");
  }
  // Anything else would seem to have no cells, and get the prior.
  if (kind !== "Object" || Symbol.iterator in given) {
    throw new TypeError(`A row is an object such as { text: 'hi' }, but this is of type ${kind}.`);
  }
  const names = new Set(Object.keys(given));
  // The fields of a class may be getters.
  for (let at = given; at && Object.getPrototypeOf(at); at = Object.getPrototypeOf(at)) {
    const described = Object.entries(Object.getOwnPropertyDescriptors(at));
    for (const [name, { get }] of described) if (get) names.add(name);
  }
  return [...names].map((name) => [name, given[name]]);
}

export class Schema {
  constructor({ columns, missing, isMatrix, isNamed }) {
    this.columns = new Map(columns.map((column) => [column.name, column]));
    this.cells = new CellReader(missing);
    this.isMatrix = isMatrix;
    this.isNamed = isNamed;
    const used = columns.filter(({ kind }) => kind !== "ignore");
    const texts = used.length === 1 ? used : used.filter(({ kind }) => kind === "text");
    this.used = used.map(({ name }) => name);
    this.onlyText = texts.length === 1 ? texts[0].name : null;
  }

  /** A Row from cells by column name, a list of all the cells in order, or one text. */
  read(given) {
    if (typeof given === "string") return new Row(this, this.#asText(given));
    const isList = Array.isArray(given) || (ArrayBuffer.isView(given) && "length" in given);
    const entries = isList ? Object.entries(given) : namedCells(given);
    if (this.isMatrix) return new Row(this, this.#byIndex(entries));
    return new Row(this, isList ? this.#byPosition(given) : this.#byName(entries));
  }

  #asText(text) {
    if (this.onlyText !== null) return new Map([[this.onlyText, text]]);
    const names = JSON.stringify(this.used);
    throw new TypeError(`The model reads the columns ${names}. Give each cell by name.`);
  }

  #byName(entries) {
    const cells = new Map(entries.filter(([, value]) => value !== undefined));
    const spare = [...cells].filter(([name]) => !this.columns.has(name));
    if (!spare.length) return cells;
    for (const [outer, value] of spare) {
      const inner = Object(value) === value && this.used.find((n) => n.startsWith(`${outer}.`));
      if (inner && !cells.has(inner)) {
        const [object, key] = [outer, inner].map((name) => JSON.stringify(name));
        throw new TypeError(`${object} is an object. Give each key as a column, such as ${key}.`);
      }
    }
    const fitsAnyName = !this.isNamed && this.columns.size === 1;
    const [[spareName, spareCell]] = spare;
    if (cells.size === 1 && this.onlyText !== null && (fitsAnyName || spareName === "text")) {
      return this.#asText(spareCell);
    }
    const byKey = new Map(spare.map(([name, value]) => [nameKey(name), value]));
    for (const name of this.columns.keys()) {
      if (!cells.has(name) && byKey.has(nameKey(name))) cells.set(name, byKey.get(nameKey(name)));
    }
    return cells;
  }

  #byPosition(cells) {
    const { size } = this.columns;
    if (cells.length !== size) {
      throw new TypeError(`This row has ${cells.length} cells, but the model reads ${size}.`);
    }
    return new Map(Array.from(this.columns.keys(), (name, at) => [name, cells[at]]));
  }

  /** The counts of a model that was trained on a matrix, given as in { 3: 1 } or { x3: 1 }. */
  #byIndex(entries) {
    const named = entries.map(([name, count]) => {
      const index = /^x?(\d{1,9})$/.exec(name)?.[1];
      if (index) return [`x${Number(index)}`, count];
      throw new TypeError(`The model's columns are x0, x1 and so on, not ${JSON.stringify(name)}.`);
    });
    return new Map(named);
  }
}

/** Cells by column name, each parsed when first read. One that is left out reads as empty. */
class Row {
  #schema;
  #cells;
  #numbers = new Map();

  constructor(schema, cells) {
    this.#schema = schema;
    this.#cells = cells;
  }

  has(name) {
    return this.#cells.has(name);
  }

  text(name) {
    return this.#schema.cells.text(this.#cells.get(name), this.#column(name));
  }

  category(name) {
    const [{ cells }, cell, column] = [this.#schema, this.#cells.get(name), this.#column(name)];
    return column.hasWords ? cells.word(cell, column) : cells.category(cell, column);
  }

  number(name) {
    if (!this.#numbers.has(name)) {
      this.#numbers.set(name, this.#schema.cells.number(this.#cells.get(name), this.#column(name)));
    }
    return this.#numbers.get(name);
  }

  kind(name) {
    return this.#column(name)?.kind;
  }

  /** [name, count] for each column of counts that is above 0. */
  counts() {
    const names = [...this.#cells.keys()].filter((name) => this.kind(name) === "counts");
    return names.map((name) => [name, this.number(name)]).filter(([, count]) => count > 0);
  }

  #column(name) {
    return this.#schema.isMatrix ? { name, kind: "counts" } : this.#schema.columns.get(name);
  }
}
