#include "net/crypto.hpp"

#include <algorithm>
#include <memory>

#include <openssl/evp.h>
#include <openssl/pem.h>

namespace moorage::net {
namespace {

template <class T, auto Free>
using Owned = std::unique_ptr<T, decltype([](T* owned) { Free(owned); })>;

const unsigned char* in(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
unsigned char* out(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

std::string digest(const char* name, std::string_view bytes) {
  std::string result(EVP_MAX_MD_SIZE, '\0');
  std::size_t size = 0;
  EVP_Q_digest(nullptr, name, nullptr, bytes.data(), bytes.size(), out(result), &size);
  return result.substr(0, size);
}

}  // namespace

std::string base64(std::string_view bytes) {
  std::string text((bytes.size() / 3 * 4) + 5, '\0');
  text.resize(static_cast<std::size_t>(
      EVP_EncodeBlock(out(text), in(bytes), static_cast<int>(bytes.size()))));
  return text;
}

std::string base64_url(std::string_view bytes) {
  std::string text = base64(bytes);
  std::erase(text, '=');
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string plain(text);
  std::erase_if(plain, [](char c) { return c == '=' || c <= ' '; });
  std::ranges::replace(plain, '-', '+');
  std::ranges::replace(plain, '_', '/');
  const std::size_t size = plain.size() * 3 / 4;
  plain.resize((plain.size() + 3) / 4 * 4, '=');
  std::string bytes(plain.size(), '\0');
  return EVP_DecodeBlock(out(bytes), in(plain), static_cast<int>(plain.size())) >= 0
             ? std::optional(bytes.substr(0, size))
             : std::nullopt;
}

std::string hex(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  return text;
}

std::string sha1(std::string_view bytes) { return digest("SHA1", bytes); }
std::string sha256(std::string_view bytes) { return digest("SHA256", bytes); }

std::string hmac_sha256(std::string_view key, std::string_view bytes) {
  std::string result(EVP_MAX_MD_SIZE, '\0');
  std::size_t size = 0;
  EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, key.data(), key.size(), in(bytes),
            bytes.size(), out(result), result.size(), &size);
  return result.substr(0, size);
}

Result<std::string> sign_rs256(std::string_view private_key_pem, std::string_view bytes) {
  const Owned<BIO, BIO_free> pem(
      BIO_new_mem_buf(private_key_pem.data(), static_cast<int>(private_key_pem.size())));
  // With no passphrase at all, OpenSSL would ask for one at the terminal.
  std::string passphrase;
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(pem.get(), nullptr, nullptr, passphrase.data()));
  const Owned<EVP_MD_CTX, EVP_MD_CTX_free> context(EVP_MD_CTX_new());
  auto size = static_cast<std::size_t>(key ? EVP_PKEY_get_size(key.get()) : 0);
  std::string signature(size, '\0');
  if (!key || EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) != 1 ||
      EVP_DigestSign(context.get(), out(signature), &size, in(bytes), bytes.size()) != 1) {
    return fail("it is not an RSA private key in PEM");
  }
  return signature.substr(0, size);
}

}  // namespace moorage::net
