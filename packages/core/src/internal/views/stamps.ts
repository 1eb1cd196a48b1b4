/**
 * Stamps, which are the versions of inline rows. Each is new and mostly random. If a row's last event is of the stream
 * that it is named after, the stamp also tells that event's version, so that deleting the event by hand is noticed.
 */
import type { Definition } from "../../CheckpointStore.ts"
import type { Header } from "../../Envelope.ts"
import type { NamedRow } from "./rows.ts"

/** The stamps from here on end with a version. */
const withVersion = 2 ** 52

const versions = 2 ** 20

/** It is never 0. */
export const newStamp = (): number => 1 + Math.floor(Math.random() * (withVersion - 1))

/** The stamp of a row whose last event this is. Among several aggregates or tenants, a key does not name one stream. */
export const stampAfter = (
  { foreign, inline }: Definition,
  { ownKey, tenant }: NamedRow,
  { stream, version }: Header
): number =>
  ownKey === stream.id && tenant === stream.tenant && inline.length === 1 && foreign === undefined && version < versions
    ? withVersion + Math.floor(Math.random() * (withVersion / versions)) * versions + version
    : newStamp()

/** The version of its own stream that a row holds, or 0 if its stamp does not tell. */
export const versionIn = (stamp: number): number => (stamp < withVersion ? 0 : stamp % versions)
