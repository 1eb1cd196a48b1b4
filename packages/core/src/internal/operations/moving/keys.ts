/** Moves the keys of personal fields, and the tombstones of those that were destroyed. A tombstone always wins. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Base64 from "effect/encoding/Base64"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import type { StreamId } from "../../../Envelope.ts"
import type { InvalidInput, StorageError } from "../../../Errors.ts"
import type { StoredEvent } from "../../../EventStore.ts"
import { none, type SubjectId, subjectKey } from "../../../KeyStore.ts"
import type { ExportOptions } from "../../../Moving.ts"
import { type Need, needsOf } from "../../personal/needs.ts"
import { isOwnSubject } from "../../personal/subjects.ts"
import { namelessSubject } from "../../keys/destroyedKeys.ts"
import type { KeyAccess } from "../../keys/header.ts"
import { findKeys, type KeyOf, listEntries, listKeys } from "../../keys/keyring.ts"
import { describeSubject, parseValue } from "../../keys/values.ts"
import { limits } from "../../model/limits.ts"
import type { KeyLine, TombstoneLine } from "./format.ts"
import { badLine } from "./lines.ts"
import { streamsOf, tenantOf } from "./selection.ts"
import type { List, Spool } from "./spool.ts"

const toLine = ({ key, subject: { id, kind, tenant } }: KeyOf): KeyLine | TombstoneLine =>
  key._tag === "Key"
    ? { type: "key", tenant, kind, id, keyId: key.id, secret: Base64.encode(key.bytes) }
    : { type: "tombstone", tenant, kind, id, at: key.at, by: key.by, reason: key.reason, keyId: key.keyId }

export const fromLine = (line: KeyLine | TombstoneLine): KeyOf => ({
  subject: { tenant: line.tenant, kind: line.kind, id: line.id },
  key:
    line.type === "key"
      ? { _tag: "Key", id: line.keyId, bytes: Result.getOrThrow(Base64.decode(line.secret)) }
      : { _tag: "Tombstone", at: line.at, by: line.by, reason: line.reason, keyId: line.keyId }
})

/** The `lines` come after the events. For one stream, they are those of the subjects that `note` has met. */
export const keyLines = (
  access: KeyAccess,
  options: ExportOptions
): { note: (event: StoredEvent) => void; lines: Stream.Stream<KeyLine | TombstoneLine, StorageError> } => {
  const [stream] = streamsOf(options) ?? []
  const own = stream && { tenant: stream.tenant, kind: stream.aggregate, id: stream.id }
  const met = new Map<string, SubjectId>(own && [[subjectKey(own), own]])
  const note = (event: StoredEvent): void => {
    if (stream === undefined) return
    for (const subject of needsOf(event) ?? []) met.set(subjectKey(subject), subject)
  }

  const ofStream = Stream.suspend(() =>
    Stream.fromArray(access.store === none ? [] : Arr.chunksOf(met.values(), limits.pageRows))
  ).pipe(
    Stream.mapEffect((subjects) =>
      Effect.map(findKeys(access, subjects), (keys) =>
        keys.flatMap((key, n) => (key ? [{ subject: subjects[n]!, key }] : []))
      )
    ),
    Stream.flattenIterable,
    Stream.filter(({ key }) => options.keys === true || key._tag === "Tombstone")
  )
  const tombstones = Stream.map(listEntries(access, tenantOf(options)), ({ subject, value }) => {
    const key = parseValue(value)
    return key._tag === "Tombstone" ? [{ subject, key }] : []
  }).pipe(Stream.flattenIterable)

  const chosen = stream ? ofStream : options.keys === true ? listKeys(access, tenantOf(options)) : tombstones
  return { note, lines: Stream.map(chosen, toLine) }
}

/** What one line says of a subject: its key, its tombstone, or the id of the key that its event needs. */
export type Mention = (KeyLine | TombstoneLine | (Need & { readonly type: "need"; readonly mayBeLost: boolean })) & {
  readonly line: number
}

export interface KeyPlan {
  /** Those that the target lacks. */
  readonly lines: List<KeyLine | TombstoneLine>
  readonly counts: { keys: number; tombstones: number; forgotten: number }
  /** The kinds of the subjects that have a tombstone in the input. */
  readonly forgottenKinds: Set<string>
}

const lacking = ({ line, ...subject }: Mention): InvalidInput =>
  badLine(
    line,
    `it has encrypted values of ${describeSubject(subject)}, whose key is neither in the file nor in this storage. Export again with --keys. A whole import can instead be given the key store of the source`
  )

const otherKey = ({ line, ...subject }: Mention): InvalidInput =>
  badLine(line, `it has encrypted values of ${describeSubject(subject)}, but the subject has another key here`)

/** Tombstones for the needed keys that this storage destroyed before it purged their tenant, by `subjectKey`. */
const purgedTombstones = Effect.fnUntraced(function* (access: KeyAccess, mentions: ReadonlyArray<Mention>) {
  const needs = mentions.filter((each) => each.type === "need").filter(({ tenant }) => tenant !== "")
  const found =
    needs.length === 0
      ? []
      : yield* findKeys(
          access,
          needs.map((need) => namelessSubject(need, need.keyId))
        )
  const tombstones = new Map<string, KeyLine | TombstoneLine>()
  for (const [n, need] of needs.entries()) {
    const key = found[n]
    if (key?._tag === "Tombstone")
      tombstones.set(subjectKey(need), toLine({ subject: need, key: { ...key, keyId: need.keyId } }))
  }
  return tombstones
})

/**
 * Fails unless each encrypted value can be read in the target, or is forgotten. All mentions of a subject are in one of
 * the `parts`. If `only` one stream is imported, the subjects that it does not mention are left as they are.
 */
export const planKeys = Effect.fnUntraced(function* (
  access: KeyAccess,
  parts: ReadonlyArray<List<Mention>>,
  spool: Spool,
  isOpen: (tenant: string) => boolean,
  only: StreamId | undefined
): Effect.fn.Return<KeyPlan, InvalidInput | StorageError> {
  const plan: KeyPlan = { lines: spool(), counts: { keys: 0, tombstones: 0, forgotten: 0 }, forgottenKinds: new Set() }
  let waiting: Array<ReadonlyArray<Mention>> = []

  const settle = Effect.gen(function* () {
    const subjects = waiting.map(([first]) => ({ tenant: first!.tenant, kind: first!.kind, id: first!.id }))
    const keys = yield* findKeys(access, subjects)
    // A subject that has a key here is somebody else, whom a reopened tenant has given the same id.
    const purged = yield* purgedTombstones(access, waiting.filter((_, n) => keys[n] === undefined).flat())
    for (const [n, stored] of keys.entries()) {
      const mentions = waiting[n]!
      const tombstone = mentions.find((each) => each.type === "tombstone") ?? purged.get(subjectKey(subjects[n]!))
      if (tombstone !== undefined) plan.forgottenKinds.add(tombstone.kind)
      if (stored?._tag === "Tombstone") continue
      if (tombstone !== undefined) {
        plan.lines.add(tombstone, 300)
        plan.counts.tombstones++
        if (stored !== undefined) plan.counts.forgotten++
        continue
      }
      const needs = mentions.filter((each) => each.type === "need")
      const offered = mentions.find((each) => each.type === "key")
      const usable = stored?.id ?? offered?.keyId
      const unmet = needs.find(({ keyId, mayBeLost }) => keyId !== usable && (!mayBeLost || keyId === offered?.keyId))
      if (unmet !== undefined) return yield* (stored === undefined ? lacking : otherKey)(unmet)
      if (stored !== undefined || offered === undefined || needs.length === 0) continue
      plan.lines.add(offered, 300)
      plan.counts.keys++
    }
    waiting = []
  })

  const isWanted = (mention: Mention): boolean =>
    only === undefined || mention.type === "need" || isOwnSubject(only, mention)

  for (const part of parts) {
    const bySubject = new Map<string, Array<Mention>>()
    for (const block of part.blocks()) {
      for (const mention of block.filter(({ tenant }) => isOpen(tenant))) {
        const known = bySubject.get(subjectKey(mention)) ?? []
        const isRepeat = known.some(
          (each) =>
            each.type === mention.type &&
            (each.type !== "need" ||
              mention.type !== "need" ||
              (each.keyId === mention.keyId && each.mayBeLost === mention.mayBeLost))
        )
        if (!isRepeat) bySubject.set(subjectKey(mention), [...known, mention])
      }
    }
    for (const mentions of bySubject.values())
      if (mentions.some(isWanted) && waiting.push(mentions) === limits.pageRows) yield* settle
  }
  if (waiting.length > 0) yield* settle
  return plan
})
