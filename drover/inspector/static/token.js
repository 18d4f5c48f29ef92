// The bearer token. Session storage ends with the tab and, unlike a cookie, is for one port only.

const NAME = `drover token ${location.pathname}`;
const tabs = new BroadcastChannel(NAME);

export const keptToken = () => sessionStorage.getItem(NAME);
export const keepToken = (token) => sessionStorage.setItem(NAME, token);

/** Takes the token out of the link, so that it is not in the address bar or a bookmark. */
export function takeTokenFromLink() {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (!token) return;
  keepToken(token);
  history.replaceState(null, "", "#/runs");
}

/** A link opened in a new tab starts with no token, so that tab asks the inspector's others. */
export function shareTokenWithTabs(onReceived) {
  tabs.onmessage = ({ data: token }) => {
    if (!token && keptToken()) tabs.postMessage(keptToken());
    if (!token || keptToken()) return;
    keepToken(token);
    onReceived();
  };
  if (!keptToken()) tabs.postMessage(null);
}
