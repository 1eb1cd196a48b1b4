/** How the kinds of follower differ, for code that has only a stored definition. What each kind does is in `follow/kinds`. */
import type { Definition } from "../../CheckpointStore.ts"

export interface Traits {
  /** It can be built anew from the log. The others act on the world, so they are never rewound. */
  readonly isReadModel: boolean
  /** Each version and edition has checkpoints of its own, which exist side by side. The others have one checkpoint. */
  readonly hasGenerations: boolean
  /** It runs the application's effects, each of which may take as long as `handlerTimeout`. */
  readonly runsHandlers: boolean
  readonly recordsFailures: boolean
}

const traits: Record<Definition["kind"], Traits> = {
  view: { isReadModel: true, hasGenerations: true, runsHandlers: false, recordsFailures: false },
  projection: { isReadModel: true, hasGenerations: false, runsHandlers: true, recordsFailures: false },
  subscriber: { isReadModel: false, hasGenerations: false, runsHandlers: true, recordsFailures: true },
  relay: { isReadModel: false, hasGenerations: false, runsHandlers: true, recordsFailures: false }
}

export const traitsOf = ({ kind }: Pick<Definition, "kind">): Traits => traits[kind]
