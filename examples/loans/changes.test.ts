// What takes time in a stream of changes. The server runs in this process, on the test's clock.
import { NodeHttpServer } from "@effect/platform-node"
import { expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Layer } from "effect"
import { HttpRouter, HttpServer } from "effect/http"
import { TestClock } from "effect/testing"
import { MemoryStorage, TenantResolver } from "eventfold"
import { EventSourcedEngine } from "eventfold/workflow"
import { createServer } from "node:http"
import { eventually } from "../../test/support/processes.ts"
import { OpenStreams } from "./http/openStreams.ts"
import { Routes } from "./http/routes.ts"
import { Tokens } from "./http/tokens.ts"
import { apply } from "./loan.ts"
import { Loans, Repositories } from "./repositories.ts"
import { listenTo } from "./sse.fixture.ts"

const Service = HttpRouter.serve(Routes, { disableListenLog: true, disableLogger: true }).pipe(
  Layer.provideMerge([
    NodeHttpServer.layer(createServer, { host: "127.0.0.1", port: 0 }),
    OpenStreams.layer,
    Repositories,
    Tokens.layer
  ]),
  Layer.provide(EventSourcedEngine.layerWith({ tenancy: true })),
  Layer.provideMerge([MemoryStorage.layer, TenantResolver.layer])
)

it.effect("an idle stream gets keep-alives, and ends when its token expires", () =>
  Effect.gen(function* () {
    const token = yield* Tokens.use(({ issue }) => issue("acme", "ada", "borrower")).pipe(Effect.provide(Tokens.layer))
    yield* TestClock.adjust(24 * 3600_000 - 20_000)
    yield* Effect.gen(function* () {
      yield* TenantResolver.withTenant("acme")((yield* Loans).execute("a", apply("ada", 100_00), { create: true }))
      const { port } = (yield* HttpServer.HttpServer).address as { port: number }
      const { events, isEndedCleanly, text } = yield* listenTo(`http://127.0.0.1:${port}/loans/a/changes`, token)
      yield* TestClock.withLive(eventually(events, [{ data: { version: 1 } }]))
      yield* TestClock.adjust("15 seconds")
      yield* TestClock.withLive(eventually(text, expect.stringMatching(/\n: keepalive\n\n$/)))
      yield* TestClock.adjust("5 seconds")
      expect(yield* isEndedCleanly).toBe(true)
    }).pipe(Effect.scoped, Effect.provide(Service))
  }).pipe(Effect.provide(ConfigProvider.layer(ConfigProvider.fromUnknown({ LOANS_SECRET: "s".repeat(32) }))))
)
