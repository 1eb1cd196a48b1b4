/** Every route. The last three are for operators and take no token, so they name no tenant and no loan. */
import { Effect, Layer } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { HttpApiBuilder, HttpApiMiddleware } from "effect/http-api"
import { PrometheusMetrics } from "effect/observability"
import { Health } from "eventfold"
import { Api } from "./api.ts"
import { LoanHandlers } from "./loans.ts"
import { AuthenticationLayer, Correlation } from "./middleware.ts"
import { PayoutHandlers } from "./payouts.ts"

const respond = ({ followers, healthy }: Health.Report) =>
  HttpServerResponse.json(
    { healthy, followers: followers.map(({ error, lag, name }) => ({ name, lag, failing: error !== null })) },
    { status: healthy ? 200 : 503 }
  )

export const Routes = Layer.mergeAll(
  HttpApiBuilder.layer(Api, { openapiPath: "/openapi.json" }).pipe(
    Layer.provide([LoanHandlers, PayoutHandlers]),
    Layer.provide([AuthenticationLayer, HttpApiMiddleware.layerProblemDetails({ includeDetails: true })])
  ),
  Correlation,
  HttpRouter.add("GET", "/health", Effect.flatMap(Health.check(), respond)),
  HttpRouter.add("GET", "/live", Effect.flatMap(Health.liveness(), respond)),
  PrometheusMetrics.layerHttp()
)
