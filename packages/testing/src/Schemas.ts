/// <reference types="node" />
/** The schema lock as a test. */
import * as Result from "effect/Result"
import * as SchemaLock from "eventfold/SchemaLock"

/**
 * Does what `eventfold schema check` does, and rejects where that fails. `app` is the default export of
 * `eventfold.config.ts`, or any `{ aggregates, followers }`.
 */
export const checkLock = async (
  app: SchemaLock.Definitions,
  file: string | URL = SchemaLock.defaultFile
): Promise<void> => {
  // Loaded here, so that the other test helpers also run in a browser.
  const { existsSync, readFileSync } = await import("node:fs")
  const text = existsSync(file) ? readFileSync(file, "utf8") : undefined
  Result.getOrThrow(SchemaLock.check(app, text))
}
