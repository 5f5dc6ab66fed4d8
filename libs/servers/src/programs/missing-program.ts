export interface PackageNames {
  apt: string;
  dnf: string;
  brew: string;
}

/** The error for a server that is neither installed nor obtainable. */
export function missingProgram(name: string, { apt, dnf, brew }: PackageNames): Error {
  return new Error(
    [
      `${name} is not installed, and there is no micromamba to fetch it with. Install one of them:`,
      `  Debian, Ubuntu  sudo apt-get install ${apt}`,
      `  Fedora          sudo dnf install ${dnf}`,
      `  macOS           brew install ${brew}   (or: brew install micromamba)`,
      `  Windows         use WSL, and the Ubuntu line there`,
    ].join('\n'),
  );
}
