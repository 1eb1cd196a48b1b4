/// <reference types="node" />
/** The schema lock as a test. */
import * as Result from "effect/Result"
import * as SchemaLock from "eventfold/SchemaLock"

/**
 * Does what `eventfold schema check` does, and rejects where that fails. `app` is the default export of
 * `eventfold.config.ts`, or any `{ aggregates, followers }`. With `frozen`, it also rejects compatible edits that the
 * lock does not have yet.
 */
export const checkLock = async (
  app: SchemaLock.Definitions,
  file: string | URL = SchemaLock.defaultFile,
  options?: { readonly frozen?: boolean | undefined }
): Promise<void> => {
  // Loaded here, so that the other test helpers also run in a browser.
  const { existsSync, readFileSync } = await import("node:fs")
  const text = existsSync(file) ? readFileSync(file, "utf8") : undefined
  const changes = Result.getOrThrow(SchemaLock.check(app, text, options))
  if (changes.length > 0) console.warn(`Run "eventfold schema update", so that the lock guards: ${changes.join(", ")}`)
}
