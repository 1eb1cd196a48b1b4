import { describe, expect, it } from "@effect/vitest"
import { Cause, Effect } from "effect"
import { describeError, FollowerFailed } from "eventfold"

describe("an error's description", () => {
  const refused = new Error("connect ECONNREFUSED")

  it.effect("gives what a promise was rejected with, and not the wrapper around it", () =>
    Effect.gen(function* () {
      const described = (reason: unknown) =>
        Effect.map(Effect.flip(Effect.tryPromise(() => Promise.reject(reason))), describeError)
      expect(yield* described(refused)).toBe("Error: connect ECONNREFUSED")
      expect(yield* described("mailbox full")).toBe("mailbox full")
      expect(yield* described({ secret: 1 })).toBe("UnknownError: An error occurred in Effect.tryPromise")
    })
  )

  it("follows the chain of causes", () => {
    const fetchFailed = new TypeError("fetch failed", { cause: new AggregateError([refused]) })
    expect(describeError({ _tag: "MailError", cause: Cause.die(fetchFailed) })).toBe(
      "MailError, caused by TypeError: fetch failed, caused by AggregateError, caused by Error: connect ECONNREFUSED"
    )
  })

  it.each([
    [404, "404"],
    ["error", "error"],
    [{ code: "ECONNRESET", body: "secret" }, "ECONNRESET"],
    [new Response("secret", { status: 502 }), "status 502"],
    [{ statusCode: 503 }, "status 503"],
    [{ error: { message: "card declined" } }, "card declined"],
    [{ _tag: "MailFailed", error: refused }, "MailFailed, caused by Error: connect ECONNREFUSED"],
    [{ _tag: "MailFailed", reason: refused }, "MailFailed, caused by Error: connect ECONNREFUSED"],
    [{ _tag: "Refused", reason: "secret", code: "1234" }, "Refused"]
  ])("finds what a promise was rejected with, if that is no Error with a message: %#", (rejection, expected) => {
    expect(describeError(new Cause.UnknownError(rejection, "An error occurred in Effect.tryPromise"))).toBe(expected)
  })

  it("says each cause once, and ends on a cycle", () => {
    const cause = new Cause.UnknownError(new Error("send", { cause: refused }), "An error occurred in Effect.try")
    expect(describeError(new FollowerFailed({ follower: "mail", cause }))).toBe(
      `FollowerFailed: Follower "mail" failed: Error: send, caused by Error: connect ECONNREFUSED`
    )
    const cycle = new Error("again")
    cycle.cause = cycle
    expect(describeError(cycle)).toBe("Error: again")
  })

  it("quotes neither a password nor a value that a database has rejected, at any depth", () => {
    const badUrl = new Error("cannot reach postgres://ada:hun@ter2@db:5432/shop")
    expect(describeError(new Error("start", { cause: badUrl }))).toBe(
      "Error: start, caused by Error: cannot reach postgres://ada:***@db:5432/shop"
    )
    const badValue = Object.assign(new Error(`invalid input syntax for type integer: "secret"`), { code: "22P02" })
    expect(describeError(new Error("save", { cause: badValue }))).toBe("Error: save, caused by Error: SQLSTATE 22P02")
  })
})
