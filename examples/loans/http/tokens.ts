/** Bearer tokens: signed JWTs that name a tenant, a user and their role. Put your identity provider's keys here. */
import { Config, Context, DateTime, Effect, Layer, Option, Redacted, Schema } from "effect"
import { Mac, SecureRandom } from "effect/crypto"
import { Jwk, Jwt } from "effect/jose"
import { Role } from "./api.ts"

const Name = Schema.String.check(Schema.isBetweenLength(1, 32))
const Claims = Schema.Struct({ tenant: Name, sub: Name, role: Schema.optionalKey(Role), exp: Schema.Number })

const secret = Config.option(Config.schema(Schema.String.check(Schema.isMinLength(32)), "LOANS_SECRET"))

export class Tokens extends Context.Service<Tokens>()("loans/Tokens", {
  make: Effect.gen(function* () {
    const given = yield* secret
    const k = Buffer.from(Option.getOrElse(given, () => SecureRandom.randomHexUnsafe(64))).toString("base64url")
    const key = yield* Jwk.importSecret(Redacted.make({ kty: "oct", k } as const), "HS256")
    const withMac = Effect.provideService(Mac.Mac, yield* Mac.Mac)
    return {
      /** Without `LOANS_SECRET`, tokens hold only until this process ends. */
      isTemporary: Option.isNone(given),
      issue: Effect.fnUntraced(function* (tenant: string, user: string, role: Role) {
        const exp = Math.floor(DateTime.toEpochMillis(DateTime.add(yield* DateTime.now, { days: 1 })) / 1000)
        return Redacted.value(yield* withMac(Jwt.sign(Claims, { tenant, sub: user, role, exp }, key)))
      }),
      verify: (token: Redacted.Redacted) =>
        Effect.map(withMac(Jwt.verify(Claims, token, key)), ({ claims }) => ({
          tenant: claims.tenant,
          user: claims.sub,
          role: claims.role ?? "borrower",
          expiresAt: DateTime.makeUnsafe(claims.exp * 1000)
        }))
    }
  })
}) {
  static readonly layer = Layer.effect(this, this.make).pipe(
    Layer.provide(Mac.layerWebCrypto),
    Layer.provide(SecureRandom.layerWebCrypto)
  )
}
