/**
 * Ends the waits that would never end. A statement may rightly take hours, so time alone decides nothing. When one has
 * been quiet for half of `replyTimeout`, the server is asked whether it is still running it. If the other half passes
 * without a yes, its connection is dropped. That fails the statement even where it cannot be interrupted.
 */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import { ConnectionError, SqlError } from "effect/sql/SqlError"
import * as Stream from "effect/Stream"
import type { Driver, Unanswered } from "../../dialect/driver.ts"

export interface Watchdog {
  /** Watches every statement that is sent over this connection from now on, whoever sends it. */
  readonly watch: (connection: Connection) => Connection
  /** Watches only what is sent through the result, which is much less work for a single statement. */
  readonly wrap: (connection: Connection) => Connection
  /** Runs `use`, which waits for a connection and calls `acquired` once it has one. Fails if none will come. */
  readonly whileAcquiring: <A, E, R>(
    use: (acquired: () => void) => Effect.Effect<A, E, R>
  ) => Effect.Effect<A, E | SqlError, R>
  /** Is opened whenever a connection is dropped. */
  readonly hasDropped: Latch.Latch
}

/** Time is counted in ticks of one timer. So a process that was paused does not blame its connections for that. */
const ticksPerTimeout = 10

/** A silent connection gives its place up after one timeout, and opening another takes time too. */
const timeoutsForAcquiring = 3

interface Statement extends Unanswered {
  quietTicks: number
  traffic?: string
}

interface Acquisition {
  readonly since: number
  giveUp?: () => void
}

const lost = (message: string): SqlError => new SqlError({ reason: new ConnectionError({ message, cause: undefined }) })

export const makeWatchdog = Effect.fnUntraced(function* (
  sql: SqlClient,
  driver: Driver,
  replyTimeout: Duration.Duration,
  inBackground: <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, E>
): Effect.fn.Return<Watchdog, never, Scope.Scope> {
  const statements = new Set<Statement>()
  /** The application reads a stream at its own pace, and statements on that connection wait behind it. */
  const streaming: Array<Connection> = []
  const acquisitions = new Set<Acquisition>()
  const [hasWaits, hasDropped] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
  const isWatched = Symbol()
  let now = 0
  /** The last tick at which any connection was known to work. Until then, the pool was only busy. */
  let lastSignOfLife = 0
  let lastInquiry = -Infinity

  const drop = (connection: Connection, error: SqlError): void => {
    driver.drop(connection, error)
    hasDropped.openUnsafe()
  }

  const watched = <A>(connection: Connection, texts: ReadonlyArray<string>, send: Effect.Effect<A, SqlError>) =>
    Effect.suspend(() => {
      const statement: Statement = { connection, texts, quietTicks: 0 }
      statements.add(statement)
      hasWaits.openUnsafe()
      return Effect.onExitPrimitive(send, (exit) => {
        statements.delete(statement)
        if (exit._tag === "Success") lastSignOfLife = now
        else
          for (const reason of exit.cause.reasons)
            if (reason._tag === "Fail" && driver.isReadOnly(reason.error)) drop(connection, reason.error)
        return undefined
      })
    })

  const whileStreaming = (connection: Connection) =>
    Effect.acquireRelease(
      Effect.sync(() => streaming.push(connection)),
      () => Effect.sync(() => streaming.splice(streaming.indexOf(connection), 1))
    )

  const wrap = (connection: Connection, over: Connection = connection): Connection => {
    driver.adopt?.(connection)
    return {
      execute: (text, values, transform) => watched(connection, [text], over.execute(text, values, transform)),
      executeRaw: (text, values) => watched(connection, [text], over.executeRaw(text, values)),
      executeValues: (text, values) => watched(connection, [text], over.executeValues(text, values)),
      executeUnprepared: (text, values, transform) =>
        watched(connection, [text], over.executeUnprepared(text, values, transform)),
      executeValuesUnprepared: (text, values) =>
        watched(connection, [text], over.executeValuesUnprepared(text, values)),
      executeStream: (...all) => Stream.unwrap(Effect.as(whileStreaming(connection), over.executeStream(...all))),
      ...(over.executeBatch && {
        executeBatch: (batch) =>
          watched(
            connection,
            batch.map(([text]) => text),
            over.executeBatch!(batch)
          )
      })
    }
  }

  const watch = (connection: Connection): Connection => {
    if (isWatched in connection) return connection
    const asItWas: Connection = Object.assign(Object.create(Object.getPrototypeOf(connection)), connection)
    return Object.assign(connection, wrap(connection, asItWas), { [isWatched]: true })
  }

  /** Statements queue on their connection, so what is known of one holds for those behind it. */
  const noteLife = ({ connection }: Statement): void => {
    const socket = driver.socketOf(connection)
    for (const each of statements) if (driver.socketOf(each.connection) === socket) each.quietTicks = 0
    lastSignOfLife = now
  }

  /** The pool may be full of the very statements in question. It is asked only if the server admits no one else. */
  const ask = (suspects: ReadonlyArray<Statement>) => {
    const askOver = (client: SqlClient) =>
      Effect.flatMap(client.reserve, (connection) => {
        driver.adopt?.(connection)
        return driver.stillRunning(connection, suspects)
      })
    return Effect.flatMap(driver.connect, askOver).pipe(
      Effect.catch(() => askOver(sql)),
      Effect.map((running) => running.forEach(noteLife)),
      Effect.scoped,
      Effect.timeout(replyTimeout),
      Effect.ignoreCause({ log: "Debug", message: "The database could not be asked about a slow statement" })
    )
  }

  const checkStatements = Effect.suspend(() => {
    const suspects: Array<Statement> = []
    for (const statement of statements) {
      if (streaming.includes(statement.connection)) {
        noteLife(statement)
        continue
      }
      const { _handle, bytesRead } = driver.socketOf(statement.connection)
      const traffic = `${bytesRead} ${_handle?.writeQueueSize}`
      statement.quietTicks = traffic === statement.traffic ? statement.quietTicks + 1 : 0
      statement.traffic = traffic
      if (statement.quietTicks >= ticksPerTimeout / 2) suspects.push(statement)
    }
    const silent = suspects.filter(({ quietTicks }) => quietTicks >= ticksPerTimeout)
    const problem = `The database did not reply in ${Duration.format(replyTimeout)} (setting replyTimeout)`
    for (const statement of silent) {
      statements.delete(statement)
      drop(statement.connection, lost(problem))
    }
    if (silent.length > 0) return Effect.logWarning(`${problem}. The silent connection is dropped`)
    // An inquiry can go silent too, so the next one does not wait long for it. Nor does a shutdown.
    if (suspects.length === 0 || now < lastInquiry + 2) return Effect.void
    lastInquiry = now
    return Effect.asVoid(Effect.forkDetach(ask(suspects)))
  })

  const checkAcquisitions = (): void => {
    const overdue = now - timeoutsForAcquiring * ticksPerTimeout
    if (lastSignOfLife < overdue) for (const { giveUp, since } of acquisitions) if (since < overdue) giveUp?.()
  }

  const tick = Effect.suspend(() => {
    now++
    checkAcquisitions()
    if (statements.size + acquisitions.size === 0) hasWaits.closeUnsafe()
    return checkStatements
  })
  const ticks = hasWaits.whenOpen(Effect.delay(tick, Duration.toMillis(replyTimeout) / ticksPerTimeout))
  yield* Effect.forkScoped(inBackground(Effect.forever(ticks)))

  // The drivers' waits end only by interruption, which the caller's own fiber may not allow.
  const whileAcquiring = <A, E, R>(use: (acquired: () => void) => Effect.Effect<A, E, R>) =>
    Effect.uninterruptibleMask((restore) => {
      const acquisition: Acquisition = { since: now }
      let failure: SqlError | undefined
      acquisitions.add(acquisition)
      hasWaits.openUnsafe()
      const work = use(() => acquisitions.delete(acquisition))
      return Effect.flatMap(Effect.forkChild(work, { startImmediately: true }), (fiber) => {
        const giveUp = (): void => {
          const waited = Duration.format(Duration.times(replyTimeout, timeoutsForAcquiring))
          failure = lost(`No connection of the pool came free, or showed any life, in ${waited}`)
          fiber.interruptUnsafe()
        }
        acquisition.giveUp = giveUp
        const outcome = Effect.onExitPrimitive(restore(Fiber.await(fiber)), (exit) => {
          acquisitions.delete(acquisition)
          return exit._tag === "Success" ? undefined : Fiber.interrupt(fiber)
        })
        return Effect.flatMap(outcome, (exit): Effect.Effect<A, E | SqlError> =>
          failure === undefined ? exit : Effect.fail(failure)
        )
      })
    })

  return { watch, wrap, whileAcquiring, hasDropped }
})
