import { expect, it } from "@effect/vitest"
import { globSync, readFileSync } from "node:fs"
import { join } from "node:path"

const source = join(import.meta.dirname, "../src")

/** Words and error codes that only one database has. The linter checks the imports. */
const telltales = {
  postgres: /\bpg_|::(bigint|text)|\b(LATERAL|unnest|ctid|SET LOCAL)\b|"\d\d[\dP]\d\d"/,
  mysql: /\bER_[A-Z(]|@@|\b(errno|STRAIGHT_JOIN|FORCE INDEX|ON DUPLICATE KEY|json_table)\b/,
  sqlite: /\bsqlite_|\b(SQLITE_\w+|PRAGMA|json_each|iif|unixepoch)\b/
}

const filesWith = (pattern: RegExp): Array<string> =>
  globSync("**/*.ts", { cwd: source })
    .filter((file) => pattern.test(readFileSync(join(source, file), "utf8")))
    .map((file) => file.replaceAll("\\", "/"))

it.each(Object.entries(telltales))("the syntax and the error codes of %s stay in its folder", (vendor, pattern) => {
  const folders = new Set(filesWith(pattern).map((file) => file.replace(/\/[^/]+$/, "")))
  expect([...folders]).toEqual([`internal/vendors/${vendor}`])
})

it("only one file asks a client which database it is for", () => {
  expect(filesWith(/\bonDialect/)).toEqual(["internal/vendors/vendorOf.ts"])
})
