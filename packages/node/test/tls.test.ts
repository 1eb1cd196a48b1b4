import { expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { NodeStorage } from "eventfold/node"
import { mysqlUrl, scratchMysql } from "../../../test/support/databases.ts"

it.live.skipIf(mysqlUrl === undefined)("a MySQL URL that asks for TLS as other clients do is refused", () =>
  Effect.gen(function* () {
    const url = yield* scratchMysql
    for (const parameter of ["ssl-mode=REQUIRED", "sslmode=require", "sslaccept=strict", "useSSL=true", "tls=true"]) {
      const error = yield* Effect.flip(Layer.build(NodeStorage.layer({ url: `${url}?${parameter}` })))
      expect(error).toMatchObject({ _tag: "InvalidSetting", problem: expect.stringContaining("?ssl={}") })
    }
  })
)
