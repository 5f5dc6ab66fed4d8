/** The URLs in a list, or in a string that has commas, semicolons or spaces between them. */
export function splitUrls(urls: string | readonly string[]): string[] {
  return (
    [urls]
      .flat()
      // Only a separator before a scheme counts: a password may hold a comma too.
      .flatMap((text) => text.split(/[\s,;]+(?=[a-z]+:\/\/)/i))
      .map((url) => url.replace(/^[\s,]+|[\s,]+$/g, ''))
      .filter(Boolean)
  );
}

/**
 * Parses a URL that may hold a password. Nothing if it is invalid, or if an unescaped / ? or # has ended the
 * authority early, so that part of the password would be taken for the host.
 */
export function parseSecretUrl(text: string): URL | undefined {
  const url = URL.parse(text);
  return !url || url.hash || `${url.pathname}${url.search}`.includes('@') ? undefined : url;
}
