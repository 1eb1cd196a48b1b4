/** The step of decryption that a platform can replace with faster code. The cipher is ChaCha20-Poly1305. */
import * as Context from "effect/Context"
import * as Aead from "effect/crypto/Aead"

/** The bytes of the authentication tag, which ends each ciphertext. */
export const tagLength = 16

export type Decrypt = Aead.Implementation["decrypt"]

/** The code that decrypts. Events are read by the thousand, so a platform may provide its own. */
export const Decryption = Context.Reference<Decrypt>("eventfold/Decryption", {
  defaultValue: () => Aead.chacha20Poly1305.implementation!.decrypt
})
