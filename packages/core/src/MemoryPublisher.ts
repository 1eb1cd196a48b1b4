/** A publisher within the process, on Effect's `PubSub`. A message reaches those who have subscribed by then. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as PubSub from "effect/PubSub"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { byteBounded } from "./internal/shared/byteBounded.ts"
import type { Message } from "./Message.ts"
import { Publisher } from "./Publisher.ts"

/** The `PubSub` behind `layer`. */
export class MemoryPublisher extends Context.Service<MemoryPublisher, PubSub.PubSub<Message>>()(
  "eventfold/MemoryPublisher"
) {}

const backlog = { items: 1024, bytes: 32 * 1024 * 1024 }

const sizeOf = ({ body, headers }: Message): number =>
  Object.entries(headers).reduce((size, [name, value]) => size + name.length + value.length, body.length)

/** A slow subscriber holds the publisher back once it is 1024 messages, or 32 MiB, behind. */
export const layer: Layer.Layer<Publisher | MemoryPublisher> = Layer.effectContext(
  Effect.map(Effect.acquireRelease(byteBounded(backlog, sizeOf), PubSub.shutdown), (pubSub) =>
    Context.make(MemoryPublisher, pubSub).pipe(
      Context.add(Publisher, { publish: (messages) => Effect.asVoid(PubSub.publishAll(pubSub, messages)) })
    )
  )
)

/** The messages from now on, until the scope closes. */
export const subscribe: Effect.Effect<
  Stream.Stream<Message>,
  never,
  MemoryPublisher | Scope.Scope
> = MemoryPublisher.use((pubSub) => Effect.map(PubSub.subscribe(pubSub), Stream.fromSubscription))
