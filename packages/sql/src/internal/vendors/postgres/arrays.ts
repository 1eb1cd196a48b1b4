import type { Column } from "../../dialect/fragments.ts"

const needsEscape = /["\\]/
const escaped = /["\\]/g

const element = (value: string | number | null): string | number => {
  if (typeof value !== "string") return value ?? "NULL"
  return `"${needsEscape.test(value) ? value.replace(escaped, "\\$&") : value}"`
}

/** An array as the text of one parameter. The driver cannot bind an array whose numbers differ in size. */
export const arrayOf = (values: Column[2]): string => `{${values.map(element).join(",")}}`

/** For a function, to which a null array is one of nulls, and cheaper. */
export const arrayOrNull = (values: Column[2]): string | null =>
  values.every((value) => value === null) ? null : arrayOf(values)
