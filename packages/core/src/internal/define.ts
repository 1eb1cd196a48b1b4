/** The checks behind every `make`. Each throws `InvalidDefinition`, naming what is being defined. */
import { InvalidDefinition } from "../Errors.ts"
import type { Decoder, Selected, Selection } from "../EventCodec.ts"
import type * as Follower from "../Follower.ts"
import { decoderFor } from "./decoder.ts"
import { isCount, limits } from "./limits.ts"

/** Throws `InvalidDefinition` unless the condition holds. */
export type Ensure = (condition: boolean, problem: string) => void

/** Checks a definition's name, and returns the means to check the rest of it. */
export const define = (kind: string, name: string): Ensure => {
  const ensure: Ensure = (condition, problem) => {
    if (!condition) throw new InvalidDefinition({ definition: `${kind} ${JSON.stringify(name)}`, problem })
  }
  ensure(
    typeof name === "string" && /^[\w-]+(\.[\w-]+)*$/.test(name),
    `a name is ASCII letters, digits, "_" and "-", in parts joined by dots`
  )
  ensure(name.length <= limits.nameBytes, `a name has at most ${limits.nameBytes} bytes`)
  return ensure
}

/** Checks the name and the events of something that reads events, and gives its decoder. */
export const defineReader = <Events extends Selection>(
  kind: string,
  { events, name }: { readonly name: string; readonly events: Events }
): Decoder<Selected<Events>> => {
  const ensure = define(kind, name)
  ensure(events === "all" || (Array.isArray(events) && events.length > 0), "it lists no events")
  return decoderFor(events, `${kind} "${name}"`)
}

/** Checks and gives the part of a definition that every follower has. */
export const followerBase = <Ev>(
  ensure: Ensure,
  { dropped = [], name, version }: Omit<Follower.BaseOptions<Selection>, "events">,
  decoder: Decoder<Ev>
): Follower.Base<Ev> => {
  ensure(isCount(version, 1), "version is a whole number from 1")
  for (const event of dropped) ensure(decoder.names?.includes(event) === false, `it both handles and drops "${event}"`)
  return { name, version, decoder, dropped }
}
