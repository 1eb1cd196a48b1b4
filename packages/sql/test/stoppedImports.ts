// For tests that stop an import between two of its transactions.
import { Effect } from "effect"
import type { ImportOptions } from "eventfold/Moving"
import { eventLine, fileOf, importing } from "../../testing/src/internal/conformance/moving/shared.ts"

const payload = { text: "x".repeat(200_000) }

/** Stores so much that an import needs several more blocks for it. */
export const fillBlocks = importing(
  fileOf(Array.from({ length: 60 }, (_, n) => eventLine(`filler-${n}`, 1, { payload })))
)

export const afterFirstBlock: ImportOptions = {
  onProgress: ({ phase }) => (phase === "storing" ? Effect.die("stopped") : Effect.void)
}
