//! The rules that hold for any file of settings, in TOML or in the older form without quotes.

use super::Settings;
use super::file::File;
use crate::base::text;
use crate::fuzz::check_faults;
use crate::model::Layer;

pub(crate) fn config(bytes: &[u8]) {
    let text = text::plain(&String::from_utf8_lossy(bytes)).into_owned();
    let file = match File::parse(text.clone(), "config.toml".into()) {
        Ok(file) => file,
        Err(error) => return check_faults(&error, &text),
    };
    for layer in [Layer::User, Layer::Repository] {
        let Ok(mut settings) = Settings::defaults(&[]) else { unreachable!("a default is wrong") };
        let errors = file.apply(file.document.as_table(), layer, &mut settings);
        errors.iter().chain(settings.warnings()).for_each(|error| check_faults(error, &text));
        for setting in settings.effective() {
            assert!(!(setting.key.user_only && setting.origin == super::Origin::Repository));
        }
    }
}
