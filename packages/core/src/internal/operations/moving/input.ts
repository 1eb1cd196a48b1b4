/** Reads an import's input to its end, checks all that can be checked without the target, and keeps it in a spool. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import { type StreamId, streamKey } from "../../../Envelope.ts"
import { InvalidInput } from "../../../Errors.ts"
import { subjectKey } from "../../../KeyStore.ts"
import type { Selection } from "../../../Moving.ts"
import type { Streams } from "../../catalog/imports.ts"
import { needsOf } from "../../personal/needs.ts"
import { historyAggregate, isRepair, originalIn } from "../../model/acts.ts"
import { sha256 } from "../../model/sha256.ts"
import { type Continued, makeConsistency } from "./consistency.ts"
import { makeCoverage } from "./coverage.ts"
import { type EventLine, fromEventLine, parseLine } from "./eventLines.ts"
import {
  type CatalogLine,
  type CheckpointLine,
  type FailureLine,
  formatVersion,
  type Header,
  type Line,
  type ParkedLine,
  schemas
} from "./format.ts"
import type { Mention } from "./keys.ts"
import { badLine, forEachLine, notUtf8 } from "./lines.ts"
import { blockSize, gatherPieces, makePieceList, type Piece } from "./pieces.ts"
import { selects, tenantOf } from "./selection.ts"
import { type List, makeParted, type Spool } from "./spool.ts"

/** What a file has of one aggregate: its events' names, and the first line with a tenant and without one. */
export interface Seen {
  readonly events: Set<string>
  tenants?: number
  none?: number
}

export const versionKey = ({ stream, version }: { readonly stream: StreamId; readonly version: number }): string =>
  `${version} ${streamKey(stream)}`

export interface Input {
  readonly header: Header
  /** Equal for files that have the same events. */
  readonly digest: string
  readonly events: number
  readonly lastPosition: number
  /** Each block is stored in one transaction. */
  readonly pieces: List<Piece>
  readonly isOneBlock: boolean
  readonly streams: ReadonlyArray<Streams>
  /** Each tenant that has events, perhaps more than once. */
  readonly tenants: List<string>
  readonly hasActs: boolean
  /** For each event that has been repaired, by its `versionKey`: the act of its last repair. */
  readonly repairs: ReadonlyMap<string, { readonly stream: StreamId; readonly id: string }>
  readonly mentions: ReadonlyArray<List<Mention>>
  readonly continued: List<Continued>
  readonly aggregates: ReadonlyMap<string, Seen>
  readonly catalog: ReadonlyArray<CatalogLine & { readonly line: number }>
  readonly checkpoints: ReadonlyArray<CheckpointLine>
  readonly failures: List<FailureLine>
  readonly parked: List<ParkedLine>
}

/** The most that is held in memory of what describes an application: names of events, checkpoints, repairs and the catalog. */
const maxDescription = 64 * 1024 * 1024

const fieldsOf = (text: string, line: number, isEnded: boolean) => {
  let fields: unknown
  try {
    fields = parseLine(text)
  } catch {
    // The parser's own message would quote the line, which may hold personal data.
    if (text.includes("\0")) throw badLine(line, notUtf8)
    if (text.includes("\r")) throw badLine(line, "it has a carriage return inside. Lines have to end in LF or CRLF")
    throw badLine(
      line,
      isEnded
        ? "it is not JSON. Each line is one whole object, with no comma after it"
        : "it is cut off, or is not JSON"
    )
  }
  if (!Predicate.isObject(fields)) throw badLine(line, "expected a JSON object")
  return fields
}

const decodeLine = (fields: { readonly [field: string | symbol]: unknown }, line: number): Line => {
  const { type, version } = fields
  if (type === "header" && typeof version === "number" && version > formatVersion)
    throw badLine(
      line,
      `the file has format version ${version}, and this release reads ${formatVersion}. Upgrade eventfold`
    )
  const schema = Object.entries(schemas).find(([name]) => name === type)?.[1]
  if (schema === undefined)
    throw badLine(line, `field "type": expected one of event, ${Object.keys(schemas).join(", ")}`)
  const result = Schema.decodeUnknownResult(schema)(fields, { onExcessProperty: "error" })
  if (result._tag === "Failure") throw badLine(line, result.failure.message.replace(/\s+/g, " "))
  return result.success
}

export const readInput = Effect.fnUntraced(function* <E, R>(
  input: Stream.Stream<Uint8Array | string, E, R>,
  selection: Selection,
  spool: Spool,
  onProgress: (events: number) => Effect.Effect<void>
): Effect.fn.Return<Input, InvalidInput | E, R> {
  const [pieces, failures, parked] = [makePieceList(spool), spool<FailureLine>(), spool<ParkedLine>()]
  const [consistency, coverage] = [makeConsistency(spool), makeCoverage()]
  const [tenants, mentions, isSelected] = [spool<string>(), makeParted<Mention>(spool), selects(selection)]
  const mention = (found: Mention): void => mentions.add(subjectKey(found), found, 128)
  let lastTenant: string | undefined
  const aggregates = new Map<string, Seen>()
  const catalog: Array<Input["catalog"][number]> = []
  const checkpoints = new Map<string, CheckpointLine>()
  const repairs = new Map<string, { stream: StreamId; id: string }>()
  let header: Header | undefined
  let [lines, lastLine, endLine, events, lastPosition, totalSize, described] = [0, 0, 0, 0, 0, 0, 0]
  let [digest, undigested] = ["", ""]

  const describe = (characters: number, line: number): void => {
    if ((described += characters + 100) > maxDescription)
      throw badLine(
        line,
        "the file has more names of events, checkpoints, repairs and catalog entries than any application"
      )
  }

  const gathering = gatherPieces((piece, size) => {
    const { aggregate, tenant } = piece.stream
    const seen = aggregates.get(aggregate) ?? aggregates.set(aggregate, { events: new Set() }).get(aggregate)!
    seen[tenant === "" ? "none" : "tenants"] ??= piece.events[0]!.line
    if (tenant !== lastTenant) tenants.add((lastTenant = tenant), tenant.length + 4)
    for (const { id, line, name, payload } of piece.events) {
      const needs = needsOf({ name, payload, stream: piece.stream })
      if (needs === undefined) throw badLine(line, "its list of encrypted values is damaged")
      const isOfRepair = isRepair({ name, stream: piece.stream })
      if (isOfRepair) {
        const key = versionKey(originalIn({ payload, stream: piece.stream, version: 0 }))
        repairs.set(key, { stream: piece.stream, id })
        describe(2 * key.length, line)
      }
      // The event may have been repaired just because its key was lost.
      const mayBeLost = header!.keys === true && isOfRepair
      for (const need of needs) mention({ type: "need", ...need, mayBeLost, line })
      if (seen.events.size < seen.events.add(name).size) describe(name.length + 500, line)
      undigested += `${id}\0`
    }
    if (undigested.length > 64 * 1024) [digest, undigested] = [sha256(digest + undigested), ""]
    events += piece.events.length
    totalSize += size
    coverage.add(piece.stream)
    consistency.add(piece)
    pieces.add(piece, size)
  })

  const onEvent = (event: EventLine, line: number): void => {
    if (header!.scope === "everything") {
      if (event.position === undefined || event.position <= lastPosition)
        throw badLine(line, `field "position": a whole export needs one above ${lastPosition} here`)
      lastPosition = event.position
    }
    if (isSelected(event.stream)) gathering.add(event, line)
  }

  const onOther = (found: Line, text: string, line: number): void => {
    if (found.type === "header" && lines > 1) throw badLine(line, "a file has one header. Import each file by itself")
    if (found.type === "catalog" || found.type === "checkpoint") describe(text.length, line)
    switch (found.type) {
      case "header":
        return void (header = found)
      case "catalog":
        return void catalog.push({ ...found, line })
      case "checkpoint":
        if (checkpoints.has(found.id)) throw badLine(line, "an earlier line has this checkpoint too")
        return void checkpoints.set(found.id, found)
      case "failure":
        return failures.add(found, text.length)
      case "parked":
        return parked.add(found, text.length)
      case "key":
      case "tombstone":
        return void ((tenantOf(selection) ?? found.tenant) === found.tenant && mention({ ...found, line }))
      case "end":
        gathering.close(line)
        endLine = line
        if ((found.lines ?? lines) === lines) return
        throw badLine(line, `the export wrote ${found.lines} lines, but the file has ${lines}`)
    }
  }

  const onLine = (text: string, line: number, isEnded: boolean): void => {
    if (endLine > 0) throw badLine(line, `line ${endLine} has ended the file. Import each file by itself`)
    const fields = fieldsOf(text, line, isEnded)
    lastLine = line
    if (++lines === 1 && fields["type"] !== "header")
      throw badLine(line, `expected the header {"type":"header","format":"eventfold","version":${formatVersion}}`)
    if (fields["type"] === "event") onEvent(fromEventLine(fields, line), line)
    else onOther(decodeLine(fields, line), text, line)
  }

  yield* forEachLine(
    input,
    onLine,
    Effect.suspend(() => onProgress(events))
  )
  if (header === undefined) return yield* new InvalidInput({ input: "input", problem: "it is empty" })
  if (endLine === 0)
    return yield* badLine(lastLine, `the file is cut off after this line. A complete one ends with {"type":"end"}`)

  return {
    header,
    digest: sha256(digest + undigested),
    events,
    lastPosition,
    pieces,
    isOneBlock: totalSize <= blockSize,
    streams: coverage.list(),
    tenants,
    hasActs: aggregates.has(historyAggregate),
    repairs,
    mentions: mentions.parts,
    continued: yield* consistency.check,
    aggregates,
    catalog,
    checkpoints: [...checkpoints.values()],
    failures,
    parked
  }
})
