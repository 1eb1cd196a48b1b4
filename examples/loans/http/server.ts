import { NodeHttpServer } from "@effect/platform-node"
import { ByteSize, Config, Effect, Layer, Schema } from "effect"
import { HttpEffect, HttpRouter, HttpServerRequest, HttpServerResponse } from "effect/http"
import { createServer } from "node:http"
import { Routes } from "./routes.ts"

/** 0 takes any free one. */
const Port = Schema.Int.check(Schema.isBetween({ minimum: 0, maximum: 65_535 }))

export const Server = Layer.suspend(() => {
  const server = createServer()
  // A stopping server waits for its connections, and a busy client would never give its own up.
  const Draining = HttpRouter.middleware(
    HttpEffect.withPreResponseHandler((_, response) =>
      Effect.succeed(server.listening ? response : HttpServerResponse.setHeader(response, "connection", "close"))
    ),
    { global: true }
  )
  return HttpRouter.serve(Layer.merge(Routes, Draining)).pipe(
    Layer.provide([
      NodeHttpServer.layerConfig(() => server, {
        port: Config.withDefault(Config.schema(Port, "PORT"), 3000),
        host: Config.withDefault(Config.String("LOANS_HOST"), "127.0.0.1")
      }),
      Layer.succeed(HttpServerRequest.MaxBodySize, ByteSize.kibibytes(64))
    ])
  )
})
