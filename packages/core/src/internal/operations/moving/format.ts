/** The lines of an export, but for events, which are in `eventLines.ts`. docs/moving.md describes them for users. */
import * as Schema from "effect/Schema"
import { Failure } from "../../../FailureStore.ts"
import { badId, limits } from "../../model/limits.ts"

/** Raise it with any change that an older release would misread. */
export const formatVersion = 1

export const header = (scope: Header["scope"], hasKeys: boolean): Header => ({
  type: "header",
  format: "eventfold",
  version: formatVersion,
  scope,
  ...(hasKeys && { keys: true })
})

const text = (maxBytes: number, mayBeEmpty = false) =>
  Schema.String.check(
    Schema.makeFilter((value) => (mayBeEmpty && value === "" ? undefined : badId("text", value, maxBytes)?.message))
  )

const [Name, Tenant] = [text(255), text(limits.nameBytes, true)]
const StreamId = Schema.Struct({
  tenant: Tenant,
  aggregate: text(limits.nameBytes, true),
  id: text(limits.idBytes, true)
})
const Message = text(limits.valueBytes, true)
const Names = Schema.Array(Schema.String)

const Header = Schema.Struct({
  type: Schema.Literal("header"),
  format: Schema.Literal("eventfold"),
  version: Schema.Literal(formatVersion),
  /** Absent in a file that no export has written. */
  scope: Schema.optional(Schema.Literals(["everything", "part"])),
  /** Present if the export has all the keys that its source had for these events. */
  keys: Schema.optional(Schema.Literal(true))
})
export type Header = typeof Header.Type

const CatalogLine = Schema.Struct({
  type: Schema.Literal("catalog"),
  subject: Name,
  entry: Schema.Unknown
})
export type CatalogLine = typeof CatalogLine.Type

/** The fields that an import looks at. It keeps the others as they are. */
const Definition = Schema.StructWithRest(
  Schema.Struct({
    kind: Schema.Literals(["view", "projection", "subscriber", "relay"]),
    version: Schema.Natural,
    events: Schema.Union([Names, Schema.Literal("all")]),
    dropped: Names,
    inline: Names,
    layout: Schema.String
  }),
  [Schema.Record(Schema.String, Schema.Unknown)]
)

const CheckpointLine = Schema.Struct({
  type: Schema.Literal("checkpoint"),
  id: Name,
  name: Name,
  role: Schema.Literals(["live", "building", "partition", "former-partition"]),
  position: Schema.Natural,
  pausedAt: Schema.optionalKey(Schema.Int),
  definition: Definition
})
export type CheckpointLine = typeof CheckpointLine.Type

const FailureLine = Schema.Struct({
  type: Schema.Literal("failure"),
  ...Failure.fields,
  subscriber: Name,
  handler: Name,
  event: Name,
  stream: StreamId,
  error: Message
})
export type FailureLine = typeof FailureLine.Type

const ParkedLine = Schema.Struct({
  type: Schema.Literal("parked"),
  subscriber: Name,
  key: text(255, true),
  position: Schema.Natural,
  keying: text(255, true),
  stream: StreamId,
  version: Schema.Natural
})
export type ParkedLine = typeof ParkedLine.Type

const subject = { tenant: Tenant, kind: Name, id: text(limits.idBytes) }

const KeyLine = Schema.Struct({
  type: Schema.Literal("key"),
  ...subject,
  keyId: Name,
  secret: Schema.String.check(
    Schema.makeFilter((secret) => /^[A-Za-z0-9+/]{43}=$/.test(secret) || "expected 32 bytes in Base64")
  )
})
export type KeyLine = typeof KeyLine.Type

const TombstoneLine = Schema.Struct({
  type: Schema.Literal("tombstone"),
  ...subject,
  at: Schema.Int,
  by: Schema.String,
  reason: Schema.optional(Schema.String),
  keyId: Schema.optional(Name)
})
export type TombstoneLine = typeof TombstoneLine.Type

/** `lines` counts all that are not blank, this one too. */
const End = Schema.Struct({ type: Schema.Literal("end"), lines: Schema.optional(Schema.Natural) })

export const schemas = {
  header: Header,
  catalog: CatalogLine,
  checkpoint: CheckpointLine,
  failure: FailureLine,
  parked: ParkedLine,
  key: KeyLine,
  tombstone: TombstoneLine,
  end: End
}

export type Line = (typeof schemas)[keyof typeof schemas]["Type"]
