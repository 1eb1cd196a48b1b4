/**
 * An input may have in the clear what the target keeps encrypted, as does an export from before a field became personal.
 * That must not bring back a subject whom the target has forgotten.
 */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type * as Aggregate from "../../../Aggregate.ts"
import { storedEventsOf } from "../../../Commit.ts"
import type { InvalidInput, StorageError } from "../../../Errors.ts"
import { patternsByPart } from "../../catalog/executionFields.ts"
import {
  declaredBy,
  describeFields,
  type Field,
  fieldKey,
  inTheClear,
  readFields
} from "../../catalog/personalFields.ts"
import { executionAggregate } from "../../codec/personal/executions.ts"
import type { KeyAccess } from "../../keys/header.ts"
import { findKeys } from "../../keys/keyring.ts"
import { describeSubject } from "../../keys/values.ts"
import { contentOf, isRepair } from "../../model/acts.ts"
import { limits } from "../../model/limits.ts"
import { placesForAnyWorkflow } from "../forgetting/executions.ts"
import { forgottenSubjects } from "../forgetting/reconcile.ts"
import type { Definitions } from "./foreign.ts"
import type { Input } from "./input.ts"
import { badLine } from "./lines.ts"
import type { Piece } from "./pieces.ts"

const encryptSource = `Run "eventfold encrypt" in the source, and export again`

const couldRevive = (line: number, field: Field, isOriginal: boolean): InvalidInput =>
  badLine(
    line,
    `it has the personal field ${describeFields([field])} in the clear, perhaps of a subject whom this storage has forgotten. ${isOriginal ? encryptSource : "Name the application with --app, or give its aggregates to Operations.layer, so that the import can encrypt it"}`
  )

/** The engine's patterns name the subjects, so an execution is refused only if it has values of a forgotten one. */
const refuseExecutions = Effect.fnUntraced(function* (access: KeyAccess, input: Input, guarded: ReadonlyArray<Field>) {
  const patterns = patternsByPart(guarded.filter(({ aggregate }) => aggregate === executionAggregate))
  const subjectsIn = (piece: Piece) =>
    storedEventsOf(piece).flatMap((event, n) =>
      placesForAnyWorkflow(patterns, event).map(({ id, kind }) => ({
        subject: { tenant: piece.stream.tenant, kind: kind!, id: String(id) }, // each pattern has a kind
        line: piece.events[n]!.line
      }))
    )
  for (const block of patterns.size > 0 && input.aggregates.has(executionAggregate) ? input.pieces.blocks() : []) {
    const found = block.filter(({ stream }) => stream.aggregate === executionAggregate).flatMap(subjectsIn)
    for (const page of Arr.chunksOf(found, limits.pageRows)) {
      const keys = yield* findKeys(
        access,
        page.map(({ subject }) => subject)
      )
      const revived = page.find((_, n) => keys[n]?._tag === "Tombstone")
      if (revived === undefined) continue
      const problem = `it has values of ${describeSubject(revived.subject)} in the clear, whom this storage has forgotten`
      return yield* badLine(revived.line, `${problem}. ${encryptSource}`)
    }
  }
})

/**
 * Gives the definitions by which the input's events are to be encrypted. To the `foreign` ones it adds those of events that
 * have a value in the clear, if the target has forgotten any subject of its kind. It fails if it lacks such a definition.
 */
export const definitionsToSeal = Effect.fnUntraced(function* (
  access: KeyAccess,
  input: Input,
  foreign: Definitions,
  all: ReadonlyArray<Aggregate.Any>
): Effect.fn.Return<Definitions, InvalidInput | StorageError> {
  const guarded = (yield* readFields(access.events)).filter(({ state }) => state !== "declared")
  yield* refuseExecutions(access, input, guarded)
  const [definitions, checked] = [new Map(foreign), new Set<string>()]
  for (const block of guarded.some(({ aggregate }) => input.aggregates.has(aggregate)) ? input.pieces.blocks() : []) {
    for (const piece of block) {
      for (const [n, event] of storedEventsOf(piece).entries()) {
        for (const field of inTheClear(guarded, contentOf(event))) {
          if (checked.size === checked.add(`${event.stream.aggregate} ${fieldKey(field)}`).size) continue
          const aggregate = all.find(({ name }) => name === event.stream.aggregate)
          const canSeal = aggregate !== undefined && declaredBy(aggregate).map(fieldKey).includes(fieldKey(field))
          if (canSeal && definitions.has(aggregate.name)) continue
          const ofKind = Stream.filter(forgottenSubjects(access), ({ kind }) => kind === field.kind)
          if (Option.isNone(yield* Stream.runHead(ofKind))) continue
          if (!canSeal) return yield* couldRevive(piece.events[n]!.line, field, isRepair(event))
          definitions.set(aggregate.name, aggregate)
        }
      }
    }
    yield* Effect.yieldNow
  }
  return definitions
})
