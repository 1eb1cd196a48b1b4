/**
 * A copy of a literal that is made for each event or row. V8 watches the place of each literal, and if its first
 * objects seem to last, makes all later ones in the old generation. There they keep what they refer to until a full
 * collection, and a long run takes a hundred megabytes more. An object seems to last if it lives as long as a batch, or
 * is stored anywhere, even in a `Result` or a closure, while the collector is marking. V8 does not watch copies.
 */
export const young = <A extends object>(literal: A): A => ({ ...literal })
