/** Every error of the library. None holds a value from an event's payload. */
import * as Schema from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"
import { describeStream, StreamId } from "./Envelope.ts"
import { errorLine } from "./internal/codec/errorLine.ts"

/** Thrown by the `make` of an event, aggregate or follower that cannot work. */
export class InvalidDefinition extends Schema.TaggedError<InvalidDefinition>()("InvalidDefinition", {
  definition: Schema.String,
  problem: Schema.String
}) {
  override get message(): string {
    return `Invalid ${this.definition}: ${this.problem}`
  }
}

/** A layer option or an `EVENTFOLD_*` variable has a bad value, or the layers do not fit together. */
export class InvalidSetting extends Schema.TaggedError<InvalidSetting>()("InvalidSetting", {
  setting: Schema.String,
  problem: Schema.String
}) {
  override get message(): string {
    return `Invalid setting ${this.setting}: ${this.problem}`
  }
}

/** An argument, such as an id or a version, is malformed. */
export class InvalidInput extends Schema.TaggedError<InvalidInput>()("InvalidInput", {
  input: Schema.String,
  problem: Schema.String
}) {
  override get message(): string {
    return `Invalid ${this.input}: ${this.problem}`
  }
}

/** Something is larger than every storage allows. */
export class LimitExceeded extends Schema.TaggedError<LimitExceeded>()("LimitExceeded", {
  limit: Schema.String,
  max: Schema.Number,
  actual: Schema.Number
}) {
  override get message(): string {
    return `The limit on ${this.limit} is ${this.max}, but this has ${this.actual}`
  }
}

/** An event was refused, because it would not load again as it was given. */
export class InvalidEvent extends Schema.TaggedError<InvalidEvent>()("InvalidEvent", {
  event: Schema.String,
  problem: Schema.String,
  /** `SubjectForgotten`: it has personal data of someone who has been forgotten. */
  reason: Schema.optionalKey(Schema.Literal("SubjectForgotten"))
}) {
  override get message(): string {
    return `Cannot store event "${this.event}": ${this.problem}`
  }
}

/** A stored event that this code cannot read, or one that is missing from its stream. Reading stops at it. */
export class UnreadableEvent extends Schema.TaggedError<UnreadableEvent>()("UnreadableEvent", {
  stream: StreamId,
  version: Schema.Number,
  /** The event's name, which is `""` for a missing one. */
  event: Schema.String,
  reason: Schema.Literals([
    "UnknownEvent",
    "NewerVersion",
    "BadPayload",
    "UpgradeFailed",
    "SeveralEvents",
    "Renamed",
    "Missing",
    "KeyMissing",
    "Encrypted"
  ]),
  problem: Schema.String
}) {
  override get message(): string {
    const remedy = {
      UnknownEvent: "An event that was ever stored must stay in events, or be named in formerly or retired",
      NewerVersion: "Deploy newer code",
      BadPayload:
        "If its fields were edited, put them back and make the change with .upgrade. If a bug stored it, correct or void it",
      UpgradeFailed: "An upgrade must convert every value of the version before",
      SeveralEvents: "Only aggregates and views can get several events from one. Give each a reader of its own",
      Renamed: "List the new event instead, or name it in retired",
      Missing: "Put its row back from a backup",
      KeyMissing: "Put the key back from a backup, or forget the subject",
      Encrypted: "A consumer passes such a message through Message.decrypt or Message.redact first"
    }[this.reason]
    const event = this.reason === "Missing" ? "the event" : `event "${this.event}"`
    return `Cannot read ${event} at version ${this.version} of ${describeStream(this.stream)}: ${this.problem}. ${remedy}`
  }
}

/** The stream has no events. */
export class AggregateNotFound extends Schema.TaggedError<AggregateNotFound>()("AggregateNotFound", {
  stream: StreamId
}) {
  override get message(): string {
    return `There is no ${describeStream(this.stream)}. A command that may start it needs { create: true }`
  }
}

/** The stream is not at the version that the caller expected. Nothing was written. */
export class VersionConflict extends Schema.TaggedError<VersionConflict>()("VersionConflict", {
  stream: StreamId,
  expected: Schema.Number,
  actual: Schema.Number,
  /** Set if it was no stream that kept changing under a decision, but a row of this view. Its key may be personal data. */
  view: Schema.optionalKey(Schema.String)
}) {
  override get message(): string {
    if (this.view !== undefined)
      return `A row of view "${this.view}" kept changing under a decision about ${describeStream(this.stream)}`
    return `Expected ${describeStream(this.stream)} at version ${this.expected}, but it is at ${this.actual}${this.actual === 0 ? ", as every new stream is" : ""}`
  }
}

/** An event id is in use already, and the append is not a resend. Nothing was written. */
export class DuplicateEventId extends Schema.TaggedError<DuplicateEventId>()("DuplicateEventId", {
  stream: StreamId,
  id: Schema.String
}) {
  override get message(): string {
    return `Cannot append to ${describeStream(this.stream)}: another event has the id ${JSON.stringify(this.id)}`
  }
}

/** An idempotency key came back with another command. */
export class IdempotencyKeyReused extends Schema.TaggedError<IdempotencyKeyReused>()("IdempotencyKeyReused", {
  stream: StreamId,
  key: Schema.String,
  /** `SecondCommand`: one delivery, or one step of a workflow, used its key twice on this stream. */
  reason: Schema.optionalKey(Schema.Literals(["OtherFingerprint", "SecondCommand"]))
}) {
  override get message(): string {
    const problem =
      this.reason === "SecondCommand"
        ? "has been used by an earlier command of this handler or step. Give each command a key of its own, by adding a suffix"
        : "belongs to a command with another fingerprint"
    return `Idempotency key ${JSON.stringify(this.key)} of ${describeStream(this.stream)} ${problem}`
  }
}

/** The tenant resolver had no answer. */
export class TenantMissing extends Schema.TaggedError<TenantMissing>()("TenantMissing", {
  subject: Schema.String
}) {
  override get message(): string {
    return `No tenant is set, and ${this.subject} needs one. Wrap the call in TenantResolver.withTenant`
  }
}

/** A call was made from a place where it could not keep its promise. */
export class NotAllowed extends Schema.TaggedError<NotAllowed>()("NotAllowed", {
  operation: Schema.String,
  problem: Schema.String
}) {
  override get message(): string {
    return `${this.operation} is not allowed ${this.problem}`
  }
}

/** The storage could not do its work. */
export class StorageError extends Schema.TaggedError<StorageError>()("StorageError", {
  /**
   * - `Unavailable`: no connection, or a lost one. A write may have been committed.
   * - `Deadlock`: the database ended the transaction in favour of another.
   * - `Busy`: a lock was not released in time.
   * - `Incompatible`: the tables are missing, or belong to another release.
   * - `Rewound`: the database went back in time during the call, or a stream or a key was purged while it was in use.
   * - `WrongKeyStore`: this process has another key store than the one that holds the keys of these events.
   * - `WrongMasterKey`: this process lacks the master key that wraps them.
   * - `KeyMissing`: a subject's key is lost or damaged, although the subject was not forgotten.
   * - `Failed`: anything else.
   */
  reason: Schema.Literals([
    "Unavailable",
    "Deadlock",
    "Busy",
    "Incompatible",
    "Rewound",
    "WrongKeyStore",
    "WrongMasterKey",
    "KeyMissing",
    "Failed"
  ]),
  problem: Schema.String
}) {
  override get message(): string {
    return `Storage error (${this.reason}): ${this.problem}`
  }
}

/** A reader of the log stands at a position that the database has lost, so it may have seen events that are gone. */
export class LogRewound extends Schema.TaggedError<LogRewound>()("LogRewound", {
  position: Schema.Number
}) {
  override get message(): string {
    return `The log no longer has position ${this.position}: the database has gone back in time, or it is another one. Read again from an earlier position, or from 0`
  }
}

/** A subscriber of a stream has seen an event that the stream does not have, so what it has made of them may be wrong. */
export class StreamRewound extends Schema.TaggedError<StreamRewound>()("StreamRewound", {
  stream: StreamId,
  version: Schema.Number
}) {
  override get message(): string {
    return `The event that was seen at version ${this.version} of ${describeStream(this.stream)} is not there: the database has gone back in time, or the stream never came so far. Subscribe again from the start`
  }
}

/** Any error of the application's. It may hold secrets, so it is encoded as what `describeError` says of it. */
const ForeignError = Schema.Defect().pipe(
  Schema.decodeTo(Schema.Unknown, {
    decode: SchemaGetter.passthrough(),
    encode: SchemaGetter.transform((error): unknown => describeError(error))
  })
)

/** A follower's own code failed, and the follower stands before that event. */
export class FollowerFailed extends Schema.TaggedError<FollowerFailed>()("FollowerFailed", {
  follower: Schema.String,
  /** Absent when no one event of the global stream is to blame. */
  position: Schema.optional(Schema.Number),
  /** What the follower failed or died with. It is encoded as one line, by `describeError`. */
  cause: ForeignError
}) {
  override get message(): string {
    const place = this.position === undefined ? "" : ` at position ${this.position}`
    return `Follower "${this.follower}" failed${place}: ${describeError(this.cause)}`
  }
}

/** A follower's definition does not fit its checkpoint, so running it would give wrong rows. */
export class FollowerMismatch extends Schema.TaggedError<FollowerMismatch>()("FollowerMismatch", {
  follower: Schema.String,
  /**
   * - `Outdated`: newer code has taken over.
   * - `Changed`: this code needs a higher version, or a rebuild.
   * - `Ambiguous`: several aggregates have one of its events, and it names none of them.
   * - `Rewound`: the log no longer holds the last event that this read model has passed.
   */
  reason: Schema.Literals(["Outdated", "Changed", "Ambiguous", "Rewound"]),
  problem: Schema.String
}) {
  override get message(): string {
    return `Follower "${this.follower}" cannot run: ${this.problem}`
  }
}

/** An operator has paused the follower, so nothing runs it. */
export class FollowerPaused extends Schema.TaggedError<FollowerPaused>()("FollowerPaused", {
  follower: Schema.String,
  /** In milliseconds since the epoch. */
  pausedAt: Schema.Number
}) {
  override get message(): string {
    return `Follower "${this.follower}" has been paused since ${new Date(this.pausedAt).toISOString()}. Resume it first`
  }
}

/** The broker did not take a message. */
export class PublishError extends Schema.TaggedError<PublishError>()("PublishError", {
  /** `Rejected`: it will never take this message, until its configuration or the destination changes. */
  reason: Schema.Literals(["Unavailable", "Rejected"]),
  /** How many messages, from the start of the batch, it did acknowledge. */
  acknowledged: Schema.Number,
  problem: Schema.String
}) {
  override get message(): string {
    return `${this.reason === "Rejected" ? "The broker rejects a message" : "The broker is unavailable"}: ${this.problem}`
  }
}

/** The view cannot answer yet, or holds a row that this code cannot read. */
export class ViewUnavailable extends Schema.TaggedError<ViewUnavailable>()("ViewUnavailable", {
  view: Schema.String,
  problem: Schema.String
}) {
  override get message(): string {
    return `View "${this.view}" is unavailable: ${this.problem}`
  }
}

/** The follower did not reach a write in time. The write itself stands. */
export class WaitTimeout extends Schema.TaggedError<WaitTimeout>()("WaitTimeout", {
  follower: Schema.String,
  stream: StreamId,
  version: Schema.Number,
  /** `Paused`: the wait ended early, since the follower is paused. */
  reason: Schema.optionalKey(Schema.Literal("Paused"))
}) {
  override get message(): string {
    const write = `version ${this.version} of ${describeStream(this.stream)}`
    return this.reason === "Paused"
      ? `Follower "${this.follower}" is paused, and will not reach ${write} until it is resumed`
      : `Follower "${this.follower}" did not reach ${write} in time. Is a Projector.layer running it?`
  }
}

/**
 * Any error as one line of at most 4 KiB: its tag and message, then those of its causes. It has no fields, stack or
 * control characters, and the password of a URL is hidden.
 */
export const describeError = (error: unknown): string => errorLine(error, (each) => each instanceof FollowerFailed)
