// The migration to format 2, beside a process of the real release 0.1.0, which comes from the repository's history.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Option, Stream } from "effect"
import { Failures, Projector, Subscriber, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { SqlStorage } from "eventfold/sql"
import { execFileSync, spawnSync } from "node:child_process"
import { copyFileSync, readFileSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { scratchFolder } from "../../../../test/support/databases.ts"
import { eventually, root, start } from "../../../../test/support/processes.ts"
import * as App from "./app.ts"
import { dialects } from "./dumps.ts"
import { fingerprints, Slow, slowEngine } from "./upgrade.ts"

const release = "cc57f64f6c07f933b0c55160f22b7984d79cc05e"
/** A shallow clone or a tarball lacks the release, and then these tests are reported as skipped. */
const hasHistory = spawnSync("git", ["cat-file", "-e", release], { cwd: root }).status === 0

const startOld = Effect.fnUntraced(function* (url: string) {
  const folder = yield* scratchFolder
  const archive = join(folder, "release.tar")
  execFileSync("git", ["archive", `--output=${archive}`, release, "package.json", "packages"], { cwd: root })
  execFileSync("tar", ["-xf", archive], { cwd: folder })
  symlinkSync(join(root, "node_modules"), join(folder, "node_modules"))
  const cwd = join(folder, "packages/node/test/formats")
  for (const file of ["running.ts", "upgrade.ts"]) copyFileSync(join(import.meta.dirname, file), join(cwd, file))
  const env = { EVENTFOLD_LEASE_DURATION: "3 seconds", EVENTFOLD_POLL_INTERVAL: "50 millis" }
  const old = yield* start(["running.ts", url], { cwd, env })
  const lines = (prefix: string) => old.output.stdout.split("\n").filter((line) => line.startsWith(prefix))
  const says = (prefix: string) =>
    eventually(
      Effect.sync(() => lines(prefix).length > 0 || old.output),
      true
    )
  return { lines, says, signal: old.signal }
})

describe.for(dialects)("on $name", ({ available, dump, name, scratch }) => {
  it.live.skipIf(!available || !hasHistory)(
    "a process of 0.1.0 that runs during the migration loses nothing, and then writes and does nothing",
    () =>
      Effect.gen(function* () {
        const url = yield* scratch
        const old = yield* startOld(url)
        yield* Effect.forEach(["paid inline", "paid plain", "mailed later", "published", "stepped"], old.says)

        // Two clients of one SQLite file would block each other in this process.
        const migrate = Effect.provide(SqlStorage.migrate(), NodeStorage.layerClient({ url }))
        yield* Effect.replicateEffect(migrate, name === "SQLite" ? 1 : 4, { concurrency: "unbounded" })
        yield* Effect.andThen(old.signal("SIGUSR2"), old.says("tried all"))
        expect([old.lines("wrote"), old.lines("refused")]).toEqual([
          [],
          Array(10).fill(expect.stringMatching(/StorageError$/))
        ])

        yield* Effect.gen(function* () {
          const accounts = yield* App.accounts
          const published = old.lines("published")
          yield* accounts.append("after", 0, [App.note])

          // Both need a lease that the old process had.
          expect(yield* Effect.provide(Slow.execute({ key: "k" }), slowEngine(Effect.succeed("new")))).toBe("new")
          const mailed: Array<string> = []
          const handle = ({ stream }: { stream: { id: string } }) => Effect.sync(() => void mailed.push(stream.id))
          yield* Projector.catchUp(Subscriber.make({ name: "greet", from: "start", events: [App.Noted], handle }))
          expect(mailed).toContain("after")
          expect(old.lines("mailed")).toEqual(["early", "early", "later", "later"].map((id) => `mailed ${id}`))
          expect([old.lines("stepped").length, old.lines("published")]).toEqual([1, published])

          const failures = yield* Stream.runCollect(Failures.list({ subscriber: "mail" }))
          expect(failures.map(({ stream }) => stream.id)).toEqual(["early", "early", "later", "later"])

          yield* Projector.catchUp(App.Totals)
          for (const id of ["inline", "plain"]) {
            const paid = old.lines(`paid ${id}`).length
            expect([(yield* accounts.get(id)).state, yield* View.get(App.Totals, id)]).toEqual([
              paid,
              Option.some(paid)
            ])
          }

          for (const [index, fingerprint] of fingerprints.entries()) {
            const retry = (fingerprint: string | undefined) =>
              accounts.execute("keys", App.pay(1), { idempotencyKey: `${index}`, fingerprint })
            expect(yield* retry(fingerprint)).toMatchObject({ replayed: true, version: index + 1 })
            for (const other of [`${fingerprint}.`, undefined])
              expect(yield* Effect.flip(retry(other))).toMatchObject({ _tag: "IdempotencyKeyReused" })
            yield* accounts.execute("keys", App.pay(1), { idempotencyKey: `new ${index}`, fingerprint })
          }
        }).pipe(Effect.provide(App.storage(url)))

        // SQLite's dump would rewrite the file, and so hide what its unused space holds.
        const file = name === "SQLite" ? url.slice("sqlite:".length) : join(yield* scratchFolder, "dump")
        if (name !== "SQLite") dump(url, file)
        const stored = (name === "SQLite" ? [file, `${file}-wal`] : [file]).map((each) => readFileSync(each, "latin1"))
        expect(/secret|736563726574/i.test(stored.join())).toBe(false)
      }),
    120_000
  )
})
