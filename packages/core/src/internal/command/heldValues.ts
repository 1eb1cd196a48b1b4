/**
 * The workflow journal's personal values. They are sealed as they are written, and opened each time that they are used. So no
 * state or cache holds one in the clear, and none has to hear of an erasure.
 */
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type * as Result from "effect/Result"
import type * as AST from "effect/SchemaAST"
import type { KeyVersion } from "../../Commit.ts"
import type { StorageError } from "../../Errors.ts"
import type { EventStore } from "../../EventStore.ts"
import type { SubjectId } from "../../KeyStore.ts"
import type { Storage } from "../../Storage.ts"
import { ViewStore } from "../../ViewStore.ts"
import {
  declareListed,
  declarePart,
  maxPartsOfWorkflow,
  patternsByPart,
  placesInText
} from "../catalog/executionFields.ts"
import type { Field } from "../catalog/personalFields.ts"
import { type ExecutionFields, partOf, textOf, withText } from "../codec/personal/executions.ts"
import { isMarked, withoutMarks } from "../codec/personal/marked.ts"
import { needsOfText } from "../personal/needs.ts"
import { patternsOf } from "../codec/personal/patterns.ts"
import { isSealed } from "../codec/personal/sealed.ts"
import { lastActText } from "../catalog/lastAct.ts"
import { areKeysChecked } from "../keys/header.ts"
import { findKeys, keyAccess } from "../keys/keyring.ts"
import { requireKeys } from "../personal/lostKeys.ts"
import { seal } from "../personal/seal.ts"
import { reveal, type Revealed, splitText } from "../personal/texts.ts"
import { makeWriterKeys } from "../personal/writerKeys.ts"

/** Events that are ready to be stored. */
export interface Sealed<Ev> {
  readonly events: ReadonlyArray<Ev>
  /** For their commit to check. */
  readonly keys: ReadonlyArray<KeyVersion>
}

/** A `schema` is that of a whole text, or `undefined` if it has no personal fields. */
export interface HeldValues<Ev> {
  /**
   * Encrypts the marked values, and those that the storage has `guarded` although this code does not know them as personal.
   * The values of a subject who has been forgotten become `Forgotten`. To refuse them would fail a step that has had its effect.
   */
  readonly seal: (
    tenant: string,
    workflow: string,
    events: ReadonlyArray<Ev>,
    guarded: ReadonlyArray<Field>
  ) => Effect.Effect<Sealed<Ev>, StorageError>
  readonly reveal: (
    tenant: string,
    schema: AST.AST | undefined,
    text: string
  ) => Effect.Effect<Result.Result<Revealed, string>, StorageError>
  /** Tells the storage where a part of a workflow has personal values, so that an erasure finds those that older code stored. */
  readonly declare: (workflow: string, part: string, schema: AST.AST | undefined) => Effect.Effect<void, StorageError>
  /** Tells the storage which steps and signals a workflow lists, and their schemas. Not for use in a transaction. */
  readonly declareListed: (
    workflow: string,
    parts: ReadonlyArray<readonly [part: string, schema: AST.AST | undefined]>
  ) => Effect.Effect<void, StorageError>
  /** A text that each erasure changes. */
  readonly lastAct: Effect.Effect<string, StorageError>
  readonly isAnyForgotten: (subjects: ReadonlyArray<SubjectId>) => Effect.Effect<boolean, StorageError>
}

const fieldsOf = <Ev extends object>(event: Ev) => event as Ev & ExecutionFields // it has some of them, or none

const textIn = (event: object): string => textOf(fieldsOf(event)) ?? ""

const hasPersonalValues = (event: object): boolean => isSealed(textIn(event)) || isMarked(textIn(event))

export const makeHeldValues = <Ev extends object>(): Effect.Effect<
  HeldValues<Ev>,
  never,
  Storage | EventStore | ViewStore
> =>
  Effect.gen(function* () {
    type Values = HeldValues<Ev>
    const [access, views] = [yield* keyAccess, yield* ViewStore]
    const { storage } = access
    const keys = yield* makeWriterKeys(access)

    /** A parent copies a child's result as it is sealed, and a failover may have lost that result along with its key. */
    const keysOfCopies = (tenant: string, events: ReadonlyArray<Ev>) => {
      const copies = areKeysChecked(access) ? events.map(textIn).filter(isSealed) : []
      return requireKeys(
        access,
        copies.flatMap((text) => needsOfText(tenant, text) ?? [])
      )
    }

    const sealEvents = Effect.fnUntraced(function* (
      ...[tenant, workflow, events, guarded]: Parameters<Values["seal"]>
    ) {
      const splits = events.map(fieldsOf).map((event) => {
        const text = textOf(event)
        if (text === undefined || isSealed(text)) return undefined
        const patterns = patternsByPart(guarded)
          .get(partOf(event))
          ?.get(event.workflow ?? workflow)
        return splitText(tenant, text, placesInText(patterns, withoutMarks(text)))
      })
      const subjects = splits.flatMap((split) => split?.parts.map(({ subject }) => subject) ?? [])
      const ofCopies = yield* keysOfCopies(tenant, events)
      if (subjects.length === 0) return { events, keys: ofCopies }
      const { keyOf, versions } = yield* keys.find({ subjects, seemNew: false })
      return {
        events: events.map((event, n) => (splits[n] ? withText(fieldsOf(event), seal(splits[n], keyOf)) : event)),
        keys: ofCopies.concat(versions)
      }
    })

    const declaredIn: (schema: AST.AST) => Set<string> = memoize(() => new Set<string>())
    const declare: Values["declare"] = (workflow, part, schema) => {
      if (schema === undefined) return Effect.void
      const [declared, key] = [declaredIn(schema), JSON.stringify([workflow, part])]
      if (declared.has(key)) return Effect.void
      const record = Effect.map(declarePart(access.events, workflow, part, patternsOf(schema)), () => {
        if (declared.size > 10 * maxPartsOfWorkflow) declared.clear()
        declared.add(key)
      })
      return Effect.flatMap(storage.inTransaction, (isOpen) =>
        isOpen ? storage.afterCommit(Effect.ignore(storage.detach(record), { log: "Warn" })) : record
      )
    }

    const values: Values = {
      seal: (tenant, workflow, events, guarded) =>
        guarded.length > 0 || events.some(hasPersonalValues)
          ? sealEvents(tenant, workflow, events, guarded)
          : Effect.succeed({ events, keys: [] }),
      reveal: (tenant, schema, text) => reveal(access, tenant, schema, text),
      declare,
      declareListed: (workflow, parts) =>
        declareListed(
          access.events,
          workflow,
          parts.map(([part, schema]) => [part, schema === undefined ? [] : patternsOf(schema)])
        ),
      lastAct: Effect.suspend(() => lastActText(views)),
      isAnyForgotten: (subjects) =>
        Effect.map(findKeys(access, subjects), (found) => found.some((key) => key?._tag === "Tombstone"))
    }
    return values
  })
