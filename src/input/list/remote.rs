//! URLs: one file on the web, or a file, folder or glob in a bucket or on the hub.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Folder, Lister, conversion, names};
use crate::input::{Expected, Input};
use crate::io::paths;
use crate::io::remote::hub::Repository;
use crate::io::remote::{self, Bucket, RemoteFile, Tree};
use crate::io::stored::Stored;
use crate::{Error, Result};

impl Lister<'_> {
    pub(super) fn remote(&self, scheme: &str, url: &str) -> Result<Vec<Input>> {
        if let "http" | "https" = scheme {
            return Ok(vec![self.named_remote(remote::probe(url)?)]);
        }
        let shown = crate::base::url::without_credentials(url);
        if shown != url && scheme == "hf" {
            let hint = "set them in the environment, such as HF_TOKEN";
            return Err(Error::input(&shown, "credentials cannot be part of this URL", hint));
        }
        if scheme == "hf" {
            let (repository, path) =
                Repository::open(url, &mut self.listing.revisions.lock().unwrap())?;
            return self.in_tree(&repository, path, Some(&repository));
        }
        let Some((bucket, path)) = Bucket::open(scheme, url)? else {
            let hint = "use a URL that begins with https://, s3://, gs://, az://, abfss:// or \
                        hf://datasets/";
            return Err(Error::input(&shown, "is not a known kind of URL", hint));
        };
        self.in_tree(&bucket, path, None)
    }

    fn named_remote(&self, file: RemoteFile) -> Input {
        let mut label = self.reader.selection.named(&file.name, false);
        if label.expected == Expected::Unknown {
            label.expected =
                file.served_name.as_deref().and_then(names::expected).unwrap_or(label.expected);
        }
        Input::whole(label, Stored::Remote(file.into()))
    }

    fn in_tree(
        &self,
        tree: &dyn Tree,
        path: &str,
        repository: Option<&Repository>,
    ) -> Result<Vec<Input>> {
        let (url, path) = (format!("{}{path}", tree.root()), path.trim_matches('/'));
        let fixed: Vec<_> = path.split('/').take_while(|part| !paths::is_pattern(part)).collect();
        let fixed = fixed.join("/");
        let wild = path[fixed.len()..].trim_start_matches('/');
        let matcher = paths::matcher(path, &url)?;
        let is_recursive = wild.split('/').any(|part| part == "**");

        // As on a disk, a glob can match files and folders.
        let (mut inputs, mut folders) = (Vec::new(), BTreeMap::<String, Vec<_>>::new());
        for (file_path, file) in tree.find(&fixed)? {
            let depth = if path.is_empty() { 0 } else { path.split('/').count() };
            let reached: Vec<_> =
                file_path.split('/').take(if is_recursive { usize::MAX } else { depth }).collect();
            let reached = reached.join("/");
            let is_hidden = paths::is_hidden(reached.get(fixed.len()..).unwrap_or(""))
                && !paths::is_hidden(wild);
            match reached == path || (matcher.is_match(&reached) && !is_hidden) {
                true if file_path != path && self.listing.uploaded.contains(&file.name) => {}
                true if reached == file_path => inputs.push(self.named_remote(file)),
                true => folders.entry(reached).or_default().push(file),
                false => {}
            }
        }
        if inputs.is_empty() && folders.is_empty() {
            let missing = || {
                Error::input(&url, "no such file or folder", "check the path, and its letter case")
            };
            return Err(if wild.is_empty() { missing() } else { paths::no_match(&url) });
        }
        for (folder, files) in folders {
            let mut folder = self.remote_folder(format!("{}{folder}", tree.root()), files);
            // A glob has chosen already. Else the card at the top speaks for all folders.
            if let Some(repository) = repository.filter(|_| wild.is_empty() && !path.is_empty()) {
                folder.readme = repository.card()?.map(|card| Stored::Remote(card.into()));
                folder.card_root = tree.root().into();
            }
            if repository.is_some_and(|repository| repository.is_conversion)
                && let Some(mixed) = conversion::mixed_configurations(tree.root(), &folder.inputs)
            {
                self.reader.refuse(&url, mixed)?;
            }
            inputs.extend(self.checked(folder)?);
        }
        Ok(inputs)
    }

    fn remote_folder(&self, url: String, files: Vec<RemoteFile>) -> Folder {
        let prefix = format!("{}/", url.trim_end_matches('/'));
        let (mut inputs, mut readme) = (Vec::new(), None);
        for file in files.into_iter().map(Arc::new) {
            if self.listing.val_names.contains(&file.name) {
                self.reader.selection.leave_out(&file.name);
                continue;
            }
            let path = &file.name[prefix.len()..];
            if path == "README.md" {
                readme = Some(Stored::Remote(file.clone()));
            }
            if let Some(label) = self.reader.selection.choose(&file.name, path, false) {
                inputs.push(Input::whole(label, Stored::Remote(file)));
            }
        }
        Folder { card_root: prefix.clone(), prefix, inputs, readme }
    }
}
