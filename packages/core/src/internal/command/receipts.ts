/** Receipts of what an earlier call has stored. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { StorageError, UnreadableEvent } from "../../Errors.ts"
import type { Range } from "../../EventStore.ts"
import { missingEvent } from "../log/missing.ts"
import type { AnyReceipt, StreamPart } from "./command.ts"

/** The events in a range of versions, with the state as of the last. */
export const recall = Effect.fnUntraced(function* (
  { loads, stream, streams: { loader, model } }: StreamPart,
  { after, until }: Range
): Effect.fn.Return<AnyReceipt, UnreadableEvent | StorageError> {
  const envelopes = after === until ? [] : yield* Stream.runCollect(loader.history(stream, { after, until }))
  if (after + envelopes.length < until) return yield* missingEvent(stream, after + envelopes.length + 1)
  const events = envelopes.map(({ event }) => event)
  const appended = { stream: { ...stream }, version: until, events, envelopes, replayed: true }
  // `Repository.append` gives this as a receipt without a state.
  if (loads === "nothing") return appended as unknown as AnyReceipt
  return { ...appended, state: model.copy((yield* loader.load(stream, until)).state) }
})
