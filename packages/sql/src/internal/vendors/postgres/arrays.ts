import type { Column } from "../../dialect/fragments.ts"

const element = (value: string | number | null): string | number =>
  typeof value === "string" ? `"${value.replace(/["\\]/g, "\\$&")}"` : (value ?? "NULL")

/** An array as the text of one parameter. The driver cannot bind an array whose numbers differ in size. */
export const arrayOf = (values: Column[2]): string => {
  // JSON differs from an array's text only in its brackets, and in its escapes for other characters than `"` and `\`.
  const json = JSON.stringify(values)
  return `{${/\\[^"\\]/.test(json) ? values.map(element).join(",") : json.slice(1, -1)}}`
}

export const arraysOf = (columns: ReadonlyArray<Column>): Array<string> =>
  columns.map(([, , values]) => arrayOf(values))

/** For a function, to which a null array is one of nulls, and cheaper. */
export const arrayOrNull = (values: Column[2]): string | null =>
  values.every((value) => value === null) ? null : arrayOf(values)
